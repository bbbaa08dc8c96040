#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "gradus/autograd/tensor.hpp"

namespace gradus {

namespace detail {

/// A function's result, and a second, one-element result that may be undefined.
template <Floating T, Device D>
struct WithExtra {
  Tensor<T, D> value;
  Tensor<Wide<T>, D> extra;
};

/// `counters` are the function's random counters. They are wound back for its second run, and then forward again.
template <Floating T, Device D>
WithExtra<T, D> recompute_with_extra(const std::function<WithExtra<T, D>(const Tensor<T, D>&)>& function,
                                     const Tensor<T, D>& x, const std::vector<Tensor<Index, D>>& counters) {
  if (!is_grad_enabled()) return function(x);
  const auto snapshot = [counters] {
    std::vector<Tensor<Index, D>> values;
    values.reserve(counters.size());
    for (const auto& counter : counters) values.push_back(counter.clone());
    return values;
  };
  const auto wind_to = [counters](const std::vector<Tensor<Index, D>>& values) {
    for (std::size_t i = 0; i < counters.size(); ++i) counters[i].copy_(values[i]);
  };

  // This run records too, so that it takes the same path as the second. Its graph is dropped on return.
  const auto counters_before = snapshot();
  const WithExtra<T, D> first = function(x);
  if (!first.value.needs_grad()) return first;

  // The function's parameters need their gradients even when x needs none.
  const auto anchor = x.needs_grad() ? x : x.detach().requires_grad();
  const auto extra_slope = std::make_shared<Tensor<Wide<T>, D>>();
  const auto y =
      record("recompute", first.value.detach(), inputs(anchor), [=, x = Saved(x)](const auto& dy, auto dx) {
        const auto counters_after = snapshot();
        wind_to(counters_before);
        const GradMode recording(true);
        const auto input = x->detach().requires_grad();
        const WithExtra<T, D> second = function(input);
        wind_to(counters_after);
        if (extra_slope->defined()) second.extra.backward(std::exchange(*extra_slope, {}), {.retain_graph = true});
        second.value.backward(dy);
        if (input.has_grad()) dx += input.grad();
      });
  if (!first.extra.needs_grad()) return {y, first.extra};
  // As a consumer of y, this runs before y's backward.
  return {y, record("recompute", first.extra.detach(), inputs(y), [extra_slope](const auto& dextra, auto dy) {
            *extra_slope = dextra;
            dy.accumulator();
          })};
}

}  // namespace detail

/// function(x), keeping only x: backward runs the function again. It is PyTorch's `checkpoint`. The function may
/// use parameters, but no other tensor that needs a gradient. If it has dropout, list the counters of its
/// DeviceRngs.
template <Floating T, Device D, std::invocable<Tensor<T, D>> Function>
Tensor<T, D> recompute(Function function, const Tensor<T, D>& x,
                       const std::vector<Tensor<Index, D>>& counters = {}) {
  const auto without_extra = [function](const Tensor<T, D>& input) {
    return detail::WithExtra<T, D>{function(input), {}};
  };
  return detail::recompute_with_extra<T, D>(without_extra, x, counters).value;
}

}  // namespace gradus
