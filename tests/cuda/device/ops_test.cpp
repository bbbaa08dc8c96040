#include "support/op_checks.hpp"

namespace gradus::detail {
extern template std::vector<OpCase<float, Cuda>> op_table();
extern template std::vector<OpCase<double, Cuda>> op_table();
extern template std::vector<OpCase<bf16, Cuda>> op_table();
}  // namespace gradus::detail

namespace gradus::testing {
namespace {

using detail::Draw, detail::OpCase;

/// Compares the float ops whose names contain `part` with double on the CPU, for a changed draw.
void check_float_ops(std::string_view part, detail::FunctionRef<Draw&> change, int passes = 1) {
  const auto exact = detail::op_table<double, Cpu>();
  int checked = 0;
  Cuda::allocator().empty_cache();  // The emulator slows with each block that it has to protect.
  for_each_op<float, Cuda>(
      [&](const OpCase<float, Cuda>& entry, std::size_t position, Draw draw) {
        if (std::string_view(entry.name).find(part) == std::string_view::npos) return;
        change(draw);
        detail::OpResult expected;
        if (error_of([&] { expected = run_op(exact[position], draw); }) != "nothing was thrown") {
          CHECK_THROWS_AS(run_op(entry, draw), Error);
          return;
        }
        ++checked;
        CHECK_LE(relative_error(run_op(entry, draw, passes), expected, draw.fixed_letter == 0 ? 0 : 1),
                 kTolerance<float>);
      },
      1);
  CHECK(checked > 0);
}

TEST_CASE("every op in double equals the CPU's") { check_ops_against_cpu<double, Cuda, double>(); }
TEST_CASE("every op in float equals the CPU's") { check_ops_against_cpu<float, Cuda, double>(); }
TEST_CASE("every op in bf16 equals the CPU's") { check_ops_against_cpu<bf16, Cuda, float>(); }

TEST_CASE("strided, unaligned inputs work, and gradients accumulate") {
  check_float_ops(
      "", [](Draw& draw) { draw.strided = true; }, 2);
}

TEST_CASE("the last axis may have size 0, 1, or several warps' worth") {
  for (const Index size : {0, 1, 260}) {
    CAPTURE(size);
    check_float_ops("", [&](Draw& draw) { draw = {draw.seed, false, 'w', size}; });
  }
}

TEST_CASE("rows that are wide enough for a whole block") {
  for (const char* op : {"softmax", "_norm"})
    check_float_ops(op, [](Draw& draw) { draw = {draw.seed, false, 'w', 4099}; });
  check_float_ops("cross_entropy", [](Draw& draw) { draw = {draw.seed, false, 'v', 4099}; });
}

TEST_CASE("attention does not depend on its tiles") {
  for (const cuda::detail::TileLimits limits : {cuda::detail::TileLimits{3, 1 << 20}, {5, 700}}) {
    const auto usual = std::exchange(cuda::detail::tile_limits(), limits);
    check_float_ops("attention", [](Draw& /*draw*/) {});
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
