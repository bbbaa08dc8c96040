#include "gradus/ops/more/multinomial.hpp"
#include "support/op_checks.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include "gradus/io/dlpack.hpp"
#endif

namespace gradus::detail {
extern template std::vector<OpCase<float, Cuda>> op_table();
extern template std::vector<OpCase<double, Cuda>> op_table();
extern template std::vector<OpCase<bf16, Cuda>> op_table();
}  // namespace gradus::detail

namespace gradus::testing {
namespace {

using detail::Draw, detail::OpCase;

/// Compares the ops in T whose names contain `part` with a wider type on the CPU, for a changed draw.
template <Floating T = float>
void check_ops(std::string_view part, detail::FunctionRef<Draw&> change, int passes = 1) {
  const auto exact = detail::op_table<std::conditional_t<std::same_as<T, bf16>, float, double>, Cpu>();
  int checked = 0;
  Cuda::allocator().empty_cache();  // The emulator slows with each block that it has to protect.
  for_each_op<T, Cuda>(
      [&](const OpCase<T, Cuda>& entry, std::size_t position, Draw draw) {
        if (std::string_view(entry.name).find(part) == std::string_view::npos) return;
        change(draw);
        detail::OpResult expected;
        if (error_of([&] { expected = run_op(exact[position], draw); }) != "nothing was thrown") {
          CHECK_THROWS_AS(run_op(entry, draw), Error);
          return;
        }
        ++checked;
        CHECK_LE(relative_error(run_op(entry, draw, passes), expected, draw.fixed_letter == 0 ? 0 : 1),
                 kTolerance<T>);
      },
      1);
  CHECK(checked > 0);
}

/// Random numbers that are exact in bf16, the same on every device.
template <Floating T, Device D>
Tensor<T, D> drawn(const Shape& shape, std::uint64_t seed) {
  Rng rng{seed};
  return to_device<D>(tensor<T>(shape, detail::draw_values(shape.numel(), detail::Domain::kAny, rng)));
}

/// A contiguous copy that starts `offset` elements past an aligned address.
template <Floating T>
Tensor<T, Cuda> at_offset(const Tensor<T, Cuda>& x, Index offset) {
  const auto view = zeros<T, Cuda>({x.numel() + offset}).slice(0, offset, x.numel() + offset).reshape(x.shape());
  view.copy_(x);
  return view;
}

/// x², with a derivative that uses a pack's comparisons and functions.
struct UserSquare {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return x * x;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return select(x > 0 || !(x > 0 && x < 1), 2 * pow(x, R(1)), R(0));
  }
};

TEST_CASE("every op in double equals the CPU's") { check_ops_against_cpu<double, Cuda, double>(); }
TEST_CASE("every op in float equals the CPU's") { check_ops_against_cpu<float, Cuda, double>(); }
TEST_CASE("every op in bf16 equals the CPU's") { check_ops_against_cpu<bf16, Cuda, float>(); }

TEST_CASE("second derivatives equal the CPU's") { check_second_order_against_cpu<Cuda>(); }

TEST_CASE("strided, unaligned inputs work, and gradients accumulate") {
  check_ops(
      "", [](Draw& draw) { draw.strided = true; }, 2);
}

TEST_CASE("the last axis may have size 0, 1, or several warps' worth") {
  for (const Index size : {0, 1, 260}) {
    CAPTURE(size);
    check_ops("", [&](Draw& draw) { draw = {draw.seed, false, 'w', size}; });
  }
}

TEST_CASE("rows that are wide enough for a whole block") {
  for (const char* op : {"softmax", "_norm"})
    check_ops(op, [](Draw& draw) { draw = {draw.seed, false, 'w', 4099}; });
  check_ops("cross_entropy", [](Draw& draw) { draw = {draw.seed, false, 'v', 4099}; });
}

TEST_CASE_TEMPLATE("rows of whole packs take the 16-byte path, and gradients accumulate", T, float, bf16) {
  for (const Index size : {40, 264}) {
    CAPTURE(size);
    for (const char* op :
         {"softmax", "layer_norm", "rms_norm", "deviation", "rope", "gated", "dropout", "embedding"})
      check_ops<T>(
          op,
          [&](Draw& draw) {
            draw = {draw.seed, false, 'w', size};
          },
          2);
    check_ops<T>(
        "cross_entropy",
        [&](Draw& draw) {
          draw = {draw.seed, false, 'v', size};
        },
        2);
  }
  check_ops<T>("cross_entropy, ignored", [](Draw& draw) { draw = {draw.seed, false, 'v', 8200}; });
  for (const Index size : {1024, 2048, 2056})  // The widest rows of the one-pass backward, and one past them
    check_ops<T>("layer_norm", [&](Draw& draw) { draw = {draw.seed, false, 'w', size}; });
}

TEST_CASE("every op in bf16 works on whole packs, broadcast or not") {
  check_ops<bf16>("", [](Draw& draw) { draw = {draw.seed, false, 'w', 16}; });
}

TEST_CASE_TEMPLATE("a contiguous view works at any alignment", T, float, bf16) {
  const auto results = [](Index offset, bool is_fused) {
    const auto x = at_offset(drawn<T, Cuda>({19, 3, 48}, 1), offset).requires_grad();
    const auto weight = at_offset(drawn<float, Cuda>({48}, 2), offset / 2).requires_grad();
    const auto table = rope_table<float, Cuda>(19, 48);
    const auto y = is_fused ? x + layer_norm(x, weight, weight) + rope(x, table, 2)
                            : x + composed::layer_norm(x, weight, weight) + composed::rope(x, table, 2);
    y.backward(at_offset(drawn<T, Cuda>(y.shape(), 3), offset));
    return detail::OpResult{y.shape(), values(y), {values(x.grad()), values(weight.grad())}};
  };
  const auto expected = results(0, false);
  const auto x = drawn<T, Cuda>({2, 600}, 4);
  for (const Index offset : {0, 1, 4}) {
    CAPTURE(offset);
    CHECK_LE(relative_error(results(offset, true), expected), kTolerance<T>);
    CHECK_SAME(softmax(at_offset(x, offset)), softmax(x));
    CHECK_SAME(sum(at_offset(x, offset), -1), sum(x, -1));
  }
}

TEST_CASE_TEMPLATE("the online softmax treats huge and non-finite logits as the CPU does", T, float, bf16) {
  constexpr Index kClasses = 1027;
  constexpr double kHuge = 0x1.FEp127;
  const std::vector<std::pair<double, double>> usual_and_odd{
      {1e8, 1e8}, {-kInf, 0},    {0, -kInf},      {-kInf, -kInf},   {0, kInf},
      {0, kNan},  {-kInf, kNan}, {-kHuge, kHuge}, {-kHuge, -kHuge}, {-200, -190}};
  for (const auto& [usual, odd] : usual_and_odd) {
    for (const Index column : {Index{0}, Index{777}, kClasses - 1}) {
      INFO(fmt::format("{} in column {}, among {}", odd, column, usual));
      Values row(kClasses, usual);
      row[static_cast<std::size_t>(column)] = odd;
      const auto results = [&]<Device D>(D /*device*/) {
        const auto logits = to_device<D>(tensor<T>({1, kClasses}, row)).requires_grad();
        const auto loss = cross_entropy(logits, Tensor<Index, D>::from({1}, {777}));
        loss.backward();
        return detail::OpResult{{}, values(loss), {values(logits.grad()), values(logsumexp(logits, -1))}};
      };
      CHECK_LE(relative_error(results(Cuda{}), results(Cpu{})), kTolerance<T>);
    }
  }
}

TEST_CASE_TEMPLATE("the one-pass backward of a norm holds for constant and huge rows", T, float, bf16) {
  const auto gradient = []<Device D>(D /*device*/, double factor, double shift) {
    const auto x = to_device<D>(drawn<T, Cpu>({2, 24}, 1) * factor + shift).requires_grad();
    layer_norm(x).backward(drawn<T, D>({2, 24}, 2));
    return values(x.grad());
  };
  for (const auto& [factor, shift] : {std::pair{0.0, 1e38}, {1e30, 0.0}, {1e-30, 0.0}}) {
    const Values expected = gradient(Cpu{}, factor, shift);
    CHECK(std::isfinite(expected[0]));
    CHECK_CLOSE(gradient(Cuda{}, factor, shift), expected, kTolerance<T>);
  }
}

TEST_CASE_TEMPLATE("warps share the branches of a wide masked layer", T, float, bf16) {
  for (const Index width : {208, 211}) {
    const auto results = [&](bool is_fused) {
      const auto x = drawn<T, Cuda>({18, 10 * width}, 1).requires_grad();
      const auto weights = drawn<float, Cuda>({18, 5}, 2).requires_grad(),
                 mask = drawn<float, Cuda>({5, width}, 3).requires_grad();
      const auto y = is_fused ? gated_branches(x, weights, mask) : composed::gated_branches(x, weights, mask);
      y.backward(drawn<T, Cuda>(y.shape(), 4));
      return detail::OpResult{
          y.shape(), values(y), {values(x.grad()), values(weights.grad()), values(mask.grad())}};
    };
    CHECK_LE(relative_error(results(true), results(false)), kTolerance<T>);
  }
}

TEST_CASE("a user's activation runs on the GPU's packs") {
  const auto x = drawn<bf16, Cuda>({3, 32}, 1).requires_grad();
  const auto y = gated<UserSquare>(x);
  sum(y).backward();
  const auto gate = drawn<float, Cpu>({3, 32}, 1).slice(1, 0, 16),
             up = drawn<float, Cpu>({3, 32}, 1).slice(1, 16, 32);
  CHECK_CLOSE(y, gate * gate * up, kTolerance<bf16>);
  CHECK_CLOSE(x.grad(), cat({2 * gate * up, gate * gate}, 1), kTolerance<bf16>);
}

TEST_CASE("the device rounds to bf16 to nearest, ties to even, in a pack and after it") {
  const auto x = Tensor<float, Cuda>::from({8}, {1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.01p-8F, 0x1.FFp127F, 0x1p-133F,
                                                 0x1p-134F, -kInfinity<float>, static_cast<float>(kNan)});
  const Values rounded{1, 1 + 0x1p-6, -1 - 0x1p-7, kInf, 0x1p-133, 0, -kInf, kNan};
  CHECK_SAME(cast<bf16>(x), rounded);
  CHECK_SAME(cast<bf16>(at_offset(x, 1)), rounded);
}

TEST_CASE("attention does not depend on its tiles") {
  for (const cuda::detail::TileLimits limits : {cuda::detail::TileLimits{3, 1 << 20}, {5, 700}}) {
    const auto usual = std::exchange(cuda::detail::tile_limits(), limits);
    check_ops("attention", [](Draw& /*draw*/) {});
    cuda::detail::tile_limits() = usual;
  }
}

TEST_CASE_TEMPLATE("attention on the device keeps a row's sum beside a huge bias", T, float, bf16) {
  const auto v = zeros<T, Cuda>({1, 1, 4, 1}).requires_grad();
  const auto bias = to_device<Cuda>(tensor<T>({2, 1}, {-1e9, 0}));
  sum(attention(zeros<T, Cuda>({1, 1, 2, 1}), zeros_like(v), v, {.bias = bias})).backward();
  CHECK_CLOSE(v.grad(), Values(4, 0.5), kTolerance<T>);
}

TEST_CASE("norms on the device hold where squares overflow") {
  const auto huge = to_device<Cuda>(tensor({3e19, 4e19})), weights = zeros_like(huge).requires_grad();
  CHECK_CLOSE(norm(huge), 5e19, kTolerance<float>);
  CHECK_CLOSE(layer_norm(huge), (Values{-1, 1}), kTolerance<float>);
  weights.backward(huge);
  optim::Sgd optimizer({weights}, {.lr = 1});
  CHECK_CLOSE(optimizer.clip_grad_norm(1), 5e19, kTolerance<float>);
  optimizer.step();
  CHECK_CLOSE(weights, (Values{-0.6, -0.8}), kTolerance<float>);
}

TEST_CASE("an embedding's gradient adds repeated ids in order, to the CPU's bits") {
  const auto gradient = []<Device D>(D /*device*/) {
    Rng rng{2};
    const auto table = zeros<float, D>({50, 130}).requires_grad();
    embedding(to_device<D>(randint(0, 50, {700}, rng)), table).backward(to_device<D>(randn({700, 130}, rng)));
    return values(table.grad());
  };
  CHECK_SAME(gradient(Cuda{}), gradient(Cpu{}));
}

TEST_CASE("an index out of range is reported at the next wait, and harms nothing") {
  const auto table = ones<float, Cuda>({4, 3});
  CHECK_FAILS(embedding(Tensor<Index, Cuda>::from({2}, {1, 4}), table).to_vector(),
              "[embedding] indices must be in [0, 4); got 4");
  CHECK(sum(table).item() == 12);
}

TEST_CASE("a tensor larger than both pinned buffers goes there and back") {
  const auto there = to_device<Cuda>(arange(5'000'000));
  CHECK(all(to_device<Cpu>(there) == arange(5'000'000)).item());
}

TEST_CASE("multinomial draws what the CPU does") {
  const auto weights = tensor({2, 4}, {1, 0, 2, 5, 3, 3, 0, 1});
  for (const bool replacement : {false, true}) {
    Rng here{4}, there{4};
    CHECK_SAME(multinomial(to_device<Cuda>(weights), 3, there, replacement),
               multinomial(weights, 3, here, replacement));
  }
}

#ifdef DLPACK_DLPACK_H_
TEST_CASE("a tensor crosses DLPack on its own device") {
  const auto x = ones<float, Cuda>({2, 2});
  from_dlpack<float, Cuda>(to_dlpack(x.select(1, 1))).fill_(5);
  CHECK_VALUES(x, 1, 5, 1, 5);
  CHECK_FAILS(from_dlpack<float>(to_dlpack(x)), "must be on cpu");
}
#endif

TEST_CASE("TF32 is off unless it is asked for") {
  const auto x = full<float, Cuda>({64, 64}, 1 + 0x1p-16), identity = eye<float, Cuda>(64);
  CHECK(matmul(x, identity).at({0, 0}) == 1 + 0x1p-16);
  cuda::allow_tf32();
  const float rounded = matmul(x, identity).at({0, 0});
  cuda::allow_tf32(false);
  CHECK_CLOSE(rounded, 1, 0x1p-10);
  if (cuda::detail::kIsEmulated) CHECK(rounded == 1);  // Real cuBLAS may still choose a kernel without TF32.
}

}  // namespace
}  // namespace gradus::testing
