#pragma once

// Linear layers, single and stacked.

#include <cmath>
#include <optional>
#include <vector>

#include "gradus/nn/module.hpp"
#include "gradus/ops/fused/linear.hpp"
#include "gradus/ops/join.hpp"

namespace gradus::nn {

struct LinearOptions {
  bool bias = true;
  /// If set, weights are normal with this deviation and the bias is zero. Otherwise both are uniform in ±1/√in.
  std::optional<double> deviation{};
  Role role = Role::kMatrix;
};

/// y = x·weightᵀ + bias
template <Floating T, Device D = Cpu>
class Linear : public Module<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

  [[gnu::noinline]] Linear(Index in, Index out, const Init& init, LinearOptions options = {})
      : Linear(initial({out, in}, in, init / "weight", options),
               options.bias ? initial({out}, in, init / "bias", options) : Weights{}, init, options.role) {}

  /// Over existing tensors, as when weights are tied. The bias may be undefined.
  Linear(const Weights& shared_weight, const Weights& shared_bias, const Init& init, Role role = Role::kMatrix)
      : Module<T, D>(init),
        weight(this->add_parameter({"weight", shared_weight, role})),
        bias(shared_bias.defined() ? this->add_parameter({"bias", shared_bias}) : shared_bias) {
    detail::ModuleInternals::members(*this).adapter = std::make_shared<Adapter<Wide<T>, D>>();
  }

  /// Adds `residual`, if defined, in the same pass.
  Tensor<T, D> operator()(const Tensor<T, D>& x, const Tensor<T, D>& residual = {}) const {
    return apply(x, residual, {});
  }

  /// The layer on `make_input()`, which must be cheap: a CPU calls it again in backward, in place of keeping its
  /// result.
  Tensor<T, D> on_recomputed(const std::function<Tensor<T, D>()>& make_input,
                             const Tensor<T, D>& residual = {}) const {
    const bool recomputes =
        D::kIsHost && detail::autograd_state().observer == nullptr;  // An observer may replace it.
    return apply(make_input(), residual, recomputes ? make_input : nullptr);
  }

  /// Whether nn::add_lora has added a term, which code that reads `weight` itself would miss.
  bool is_adapted() const { return adapter().a.defined(); }
  const Adapter<Wide<T>, D>& adapter() const { return *detail::ModuleInternals::members(*this).adapter; }

  const Weights weight;  // [out, in]
  const Weights bias;    // [out], or undefined

 private:
  Tensor<T, D> apply(const Tensor<T, D>& x, Tensor<T, D> residual,
                     const detail::RecomputeInput<T, D>& recompute_input) const {
    if (is_adapted())
      residual = linear(detail::linear_op(x, adapter().a, {}, {}, recompute_input), adapter().b * adapter().scale,
                        {}, residual);
    return detail::linear_op(x, weight, bias, residual, recompute_input);
  }

  static Weights initial(const Shape& shape, Index in, const Init& init, const LinearOptions& options) {
    if (!options.deviation)
      return init.uniform<Wide<T>, D>(shape, 1 / std::sqrt(static_cast<double>(detail::larger(in, 1))));
    return shape.rank() == 1 ? zeros<Wide<T>, D>(shape) : init.normal<Wide<T>, D>(shape, *options.deviation);
  }
};

/// Linear layers that share an input, such as q, k and v. Each keeps its name and its parameters, which are
/// adjacent in memory so that one matmul computes all the outputs.
template <Floating T, Device D = Cpu>
class StackedLinear {
 public:
  using Weights = Tensor<Wide<T>, D>;
  struct Part {
    Index out;
    Init init;
  };

  StackedLinear(Index in, const std::vector<Part>& layout, LinearOptions options = {}) {
    Index total = 0, start = 0;
    for (const Part& part : layout) total += part.out;
    const auto weights = Weights::empty({total, in}), biases = Weights::empty({total});
    for (const Part& part : layout) {
      const Linear<T, D> separate(in, part.out, part.init, options);
      const auto copy_into = [&](const Weights& whole, const Weights& values) {
        return values.defined() ? whole.slice(0, start, start + part.out).copy_(values.detach()) : values;
      };
      parts.emplace_back(copy_into(weights, separate.weight), copy_into(biases, separate.bias), part.init,
                         options.role);
      start += part.out;
    }
  }

  Weights weight() const { return joined(&Linear<T, D>::weight); }
  Weights bias() const { return parts.front().bias.defined() ? joined(&Linear<T, D>::bias) : Weights{}; }
  Tensor<T, D> operator()(const Tensor<T, D>& x) const {
    return linear(x, weight(), bias(), is_adapted() ? adapter_terms(x) : Tensor<T, D>{});
  }
  bool is_adapted() const {
    return std::any_of(parts.begin(), parts.end(), [](const auto& part) { return part.is_adapted(); });
  }

  // So that a module's `add` takes the parts.
  auto begin() const { return parts.begin(); }
  auto end() const { return parts.end(); }

  std::vector<Linear<T, D>> parts;

 private:
  Weights joined(const Weights Linear<T, D>::*member) const {
    std::vector<Weights> list;
    list.reserve(parts.size());
    for (const auto& part : parts) list.push_back(part.*member);
    return cat_view(list);
  }

  /// All in two products: the parts' a are stacked, and their b lie on the diagonal of one matrix.
  Tensor<T, D> adapter_terms(const Tensor<T, D>& x) const {
    std::vector<Weights> all_a, columns;
    Index before = 0, after = 0;
    for (const auto& part : parts) after += part.weight.size(0);
    for (const auto& part : parts) {
      after -= part.weight.size(0);
      if (const auto& [a, b, scale] = part.adapter(); a.defined()) {
        all_a.push_back(a);
        columns.push_back(
            cat({zeros<Wide<T>, D>({before, a.size(0)}), b * scale, zeros<Wide<T>, D>({after, a.size(0)})}));
      }
      before += part.weight.size(0);
    }
    return linear(linear(x, cat(all_a)), cat(columns, 1));
  }
};

}  // namespace gradus::nn
