// Our GEMM beside oneDNN's, in the three forms that a linear layer needs.

#include <oneapi/dnnl/dnnl.hpp>
#include <thread>

#include "bench/machine_limits.hpp"
#include "common/instances/models.hpp"

namespace {

using namespace gradus;

/// Both libraries spin after their work, so each waits until the other's threads sleep.
double gflops(double flops, detail::FunctionRef<> work) {
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  return flops / apps::best_seconds(0.12, work) / 1e9;
}

template <Floating T>
dnnl::memory as_memory(const Tensor<T>& x, const dnnl::engine& engine) {
  const auto type = std::same_as<T, float> ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16;
  return {{{x.size(0), x.size(1)}, type, {x.strides()[0], x.strides()[1]}}, engine, x.mutable_data()};
}

/// The faster of oneDNN's matmul primitive and, for float, its sgemm.
template <Floating In, Floating Out>
double onednn_gflops(const Tensor<In>& a, const Tensor<In>& b, const Tensor<Out>& c, double flops) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const dnnl::memory left = as_memory(a, engine), right = as_memory(b, engine), result = as_memory(c, engine);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul product({engine, left.get_desc(), right.get_desc(), result.get_desc()});
#else
  const dnnl::matmul product({{left.get_desc(), right.get_desc(), result.get_desc()}, engine});
#endif
  double best = gflops(flops, [&] {
    product.execute(stream, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
    stream.wait();
  });
  if constexpr (std::same_as<In, float>) {
    const auto form = [](const Tensor<In>& x) { return x.is_contiguous() ? 'N' : 'T'; };
    const auto leading = [](const Tensor<In>& x) { return x.size(x.is_contiguous() ? 1 : 0); };
    best = std::max(best, gflops(flops, [&] {
                      dnnl::sgemm(form(a), form(b), a.size(0), b.size(1), a.size(1), 1, a.data(), leading(a),
                                  b.data(), leading(b), 0, c.mutable_data(), c.size(1));
                    }));
  }
  return best;
}

/// Prints one cell of the table, and returns ours over theirs.
template <Floating Out, Floating In>
double compare(const Tensor<In>& a, const Tensor<In>& b) {
  const Index m = a.size(0), n = b.size(1), k = a.size(1);
  const auto c = Tensor<Out>::empty({m, n});
  const auto flops = static_cast<double>(2 * m * n * k);
  double ours = 0, theirs = 0;
  for (int round = 0; round < 2; ++round) {
    ours = std::max(ours, gflops(flops, [&] {
                      detail::multiply_into<Cpu>(Destination<Out>{c.mutable_data()}, m, n, k, detail::as_matrix(a),
                                                 detail::as_matrix(b));
                    }));
    theirs = std::max(theirs, onednn_gflops(a, b, c, flops));
  }
  fmt::print(" {:.0f} / {:.0f} |", ours, theirs);
  return ours / theirs;
}

template <Floating T>
void compare_all() {
  const std::array<std::array<Index, 3>, 5> layers{
      {{768, 128, 512}, {2048, 256, 1536}, {2048, 768, 256}, {256, 768, 3072}, {1024, 1024, 1024}}};
  std::array<double, 3> products{1, 1, 1};
  Rng rng;
  for (const auto& [rows, in, out] : layers) {
    const auto x = randn<T>({rows, in}, rng), w = randn<T>({out, in}, rng), dy = randn<T>({rows, out}, rng);
    fmt::print("| {} | {}, {}, {} |", type_name<T>(), rows, in, out);
    products[0] *= compare<T>(x, w.transpose());
    products[1] *= compare<T>(dy, w);
    products[2] *= compare<float>(dy.transpose(), x);
    fmt::print("\n");
  }
  fmt::print("| {} | Geometric mean of the ratios |", type_name<T>());
  for (const double product : products) fmt::print(" {:.2f} |", std::pow(product, 1.0 / layers.size()));
  fmt::print("\n");
}

}  // namespace

int main() {
  const dnnl::version_t& version = *dnnl::version();
  fmt::print(
      "GFLOP/s, ours / oneDNN {}.{}\n\n| dtype | rows, in, out | x·wᵀ | dy·w | dyᵀ·x |\n|---|---|--:|--:|--:|\n",
      version.major, version.minor);
  compare_all<float>();
  if (Cpu::has_fast_bf16()) compare_all<bf16>();
}
