#pragma once

// Recognises the usual mistakes in a backward function.

#include <functional>
#include <string>
#include <vector>

#include "gradus/check/tape.hpp"

namespace gradus::detail {

/// What finite differences say that an op should add to one element of an input's gradient.
struct Measurement {
  std::size_t element;
  double numeric;
};

/// Where `element` would be if the last two axes had been swapped before the values were laid out.
inline std::size_t transposed_element(std::size_t element, const Shape& shape) {
  const auto rows = static_cast<std::size_t>(shape[-2]), columns = static_cast<std::size_t>(shape[-1]);
  const std::size_t inside = element % (rows * columns);
  return element - inside + inside % columns * rows + inside / columns;
}

/// Whether the input was broadcast to the result's shape.
inline bool was_broadcast(const Shape& input, const Shape& result) {
  if (input.rank() > result.rank() || input.numel() >= result.numel()) return false;
  for (int axis = 1; axis <= input.rank(); ++axis) {
    if (input[-axis] != 1 && input[-axis] != result[-axis]) return false;
  }
  return true;
}

using ElementSet = std::function<bool(std::size_t element)>;

/// Names the smallest slice through the worst element that holds all that is wrong, if there is one.
inline std::string wrong_slice(const Shape& shape, std::size_t worst,
                               const std::function<bool(const ElementSet&)>& holds_all_errors) {
  const auto slice = [&](const char* kind, Index stride, Index count,
                         const std::string& along = "") -> std::string {
    const auto index_of = [=](std::size_t element) { return static_cast<Index>(element) / stride % count; };
    const Index index = index_of(worst);
    if (count == 1 || !holds_all_errors([&](std::size_t element) { return index_of(element) == index; })) return "";
    if (index > 0 && index < count - 1) return fmt::format("only {} {}{} is wrong", kind, index, along);
    return fmt::format("only the {} {}{} is wrong: check the loop's bounds", index == 0 ? "first" : "last", kind,
                       along);
  };
  std::string hint = slice("element", 1, shape.numel());
  if (shape.rank() < 2) return hint;
  if (hint.empty()) hint = slice("row", shape[-1], shape.numel() / shape[-1]);
  if (hint.empty()) hint = slice("column", 1, shape[-1]);
  for (int axis = shape.rank() - 2; axis >= 0 && hint.empty(); --axis)
    hint = slice("slice", shape.product(axis + 1, shape.rank()), shape[axis], fmt::format(" along axis {}", axis));
  return hint;
}

/// Empty if no known mistake explains the measurements. `slice` is what `wrong_slice` found.
inline std::string hint_for(const TapedOp& op, const TapedInput& input,
                            const std::vector<Measurement>& measurements, const std::string& slice) {
  const HostValues& analytic = input.contribution;
  const Shape& shape = input.layout.shape;
  double largest = 0, product = 0, squares = 0;
  for (const Measurement& at : measurements) largest = std::max(largest, std::abs(at.numeric));
  for (const auto& [element, numeric] : measurements) {
    product += analytic[element] * (numeric / largest);
    squares += numeric * (numeric / largest);
  }
  const auto matches = [&](const auto& predicted) {
    return std::all_of(measurements.begin(), measurements.end(), [&](const Measurement& at) {
      return std::abs(predicted(at.element) - at.numeric) <= 2e-5 * largest;
    });
  };

  if (!input.earlier_gradient.empty() &&
      matches([&](std::size_t i) { return analytic[i] + input.earlier_gradient[i]; }))
    return "not accumulated: backward overwrites the gradient that other uses or passes left; add to it";
  if (largest_magnitude(analytic) == 0) return "missing: backward adds nothing to this input's gradient";
  if (largest == 0) return "spurious: the result does not depend on this input, so its gradient should be zero";
  if (matches([&](std::size_t i) { return -analytic[i]; })) return "wrong sign";
  if (const double factor = product / squares; matches([&](std::size_t i) { return analytic[i] / factor; }))
    return fmt::format("constant factor: backward gives {:.6g} times the true gradient", factor);
  if (shape.rank() >= 2 && matches([&](std::size_t i) { return analytic[transposed_element(i, shape)]; }))
    return "transposed: the gradient's last two axes are swapped";
  if (op.gradient == analytic) return "unchanged: backward passes the result's gradient on as it is";
  if (!slice.empty()) return slice;
  if (was_broadcast(shape, op.call.result_shape))
    return fmt::format("this input was broadcast from {} to {}: is its gradient summed over all the copies?", shape,
                       op.call.result_shape);
  return "";
}

}  // namespace gradus::detail
