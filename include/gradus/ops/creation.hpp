#pragma once

// Tensor factories: full, zeros, ones, arange, linspace and eye.

#include <cmath>
#include <cstdint>
#include <utility>

#include "gradus/autograd/autograd.hpp"

namespace gradus {

template <Element T = float, Device D = Cpu>
Tensor<T, D> full(const Shape& shape, Scalar auto value) {
  return Tensor<T, D>::empty(shape).fill_(value);
}

template <Element T = float, Device D = Cpu>
Tensor<T, D> zeros(const Shape& shape) {
  return full<T, D>(shape, 0);
}

template <Element T = float, Device D = Cpu>
Tensor<T, D> ones(const Shape& shape) {
  return full<T, D>(shape, 1);
}

template <Element T, Device D>
Tensor<T, D> full_like(const Tensor<T, D>& x, Scalar auto value) {
  return full<T, D>(x.shape(), value);
}

template <Element T, Device D>
Tensor<T, D> zeros_like(const Tensor<T, D>& x) {
  return zeros<T, D>(x.shape());
}

template <Element T, Device D>
Tensor<T, D> ones_like(const Tensor<T, D>& x) {
  return ones<T, D>(x.shape());
}

namespace detail {

template <Numeric T, Scalar Step>
struct ArangeKernel {
  T* y;
  Step start, step;
  GRADUS_HOST_DEVICE void operator()(Index i) const {
    // Unsigned, since step·i may overflow where the sum does not.
    using Sum = std::conditional_t<std::integral<Step>, std::uint64_t, Step>;
    y[i] = static_cast<T>(static_cast<Step>(Sum(start) + Sum(step) * Sum(i)));
  }
};

template <Numeric T, Device D, Scalar Step>
Tensor<T, D> arithmetic_sequence(Index count, Step start, Step step) {
  auto y = Tensor<T, D>::empty({count});
  D::for_each(count, 1, ArangeKernel<T, Step>{y.mutable_data(), start, step});
  return y;
}

}  // namespace detail

/// start, start + step, ... up to but without stop.
template <Numeric T = Index, Device D = Cpu>
Tensor<T, D> arange(Index start, Index stop, Index step = 1) {
  require(step != 0, "arange", "the step must not be 0");
  if (step > 0 ? stop <= start : stop >= start) return Tensor<T, D>::empty({0});
  const auto distance = [](Index a, Index b) {
    return std::uint64_t(std::max(a, b)) - std::uint64_t(std::min(a, b));
  };
  const std::uint64_t steps = (distance(start, stop) - 1) / distance(0, step);
  require(steps < std::uint64_t{1} << 62, "arange", "the range is too long; got {} to {} by {}", start, stop, step);
  if constexpr (!Floating<T>) {
    const auto last = static_cast<Index>(std::uint64_t(start) + std::uint64_t(step) * steps);
    require(std::in_range<T>(start) && std::in_range<T>(last), "arange", "the values must fit in {}; got {} to {}",
            type_name<T>(), start, last);
  }
  return detail::arithmetic_sequence<T, D>(static_cast<Index>(steps) + 1, start, step);
}

/// The same for numbers that need not be whole. With an integer T, start and step must be.
template <Numeric T = Index, Device D = Cpu, Scalar Start, Scalar Stop, Scalar Step = Index>
requires(!(std::integral<Start> && std::integral<Stop> && std::integral<Step>))
Tensor<T, D> arange(Start start, Stop stop, Step step = 1) {
  const auto from = static_cast<double>(start), to = static_cast<double>(stop), by = static_cast<double>(step);
  require(by != 0, "arange", "the step must not be 0");
  if constexpr (Floating<T>) {
    const double count = std::ceil((to - from) / by);
    require(detail::is_finite(count) && detail::is_finite(by) && count < 0x1p62, "arange",
            "the range must be finite and not too long; got {} to {} by {}", from, to, by);
    return detail::arithmetic_sequence<T, D>(static_cast<Index>(std::max(count, 0.0)), from, by);
  } else {
    const auto to_integer = [&]<Scalar S>(S number) {
      if constexpr (!std::integral<S>) {
        require(number == std::floor(double{number}) && std::abs(double{number}) < 0x1p63, "arange",
                "a tensor of {} needs whole numbers; got {} to {} by {}. For fractions, call arange<float>",
                type_name<T>(), from, to, by);
      }
      return static_cast<Index>(number);
    };
    if constexpr (std::integral<Stop>) return arange<T, D>(to_integer(start), to_integer(stop), to_integer(step));
    return arange<T, D>(to_integer(start), to_integer(by > 0 ? std::ceil(to) : std::floor(to)), to_integer(step));
  }
}

template <Numeric T = Index, Device D = Cpu>
Tensor<T, D> arange(Index count) {
  return arange<T, D>(0, count);
}

template <Numeric T = Index, Device D = Cpu, Scalar Stop>
requires(!std::integral<Stop>) Tensor<T, D> arange(Stop stop) {
  return arange<T, D>(0, stop);
}

/// `count` evenly spaced values, both ends included.
template <Floating T = float, Device D = Cpu>
Tensor<T, D> linspace(double first, double last, Index count) {
  auto y = detail::arithmetic_sequence<T, D>(count, first,
                                             (last - first) / static_cast<double>(detail::larger(count - 1, 1)));
  if (count > 1) detail::Internals::view(y, {}, {}, count - 1).fill_(last);  // The steps' rounding may miss it.
  return y;
}

template <Element T = float, Device D = Cpu>
Tensor<T, D> eye(Index size) {
  auto y = zeros<T, D>({size, size});
  detail::Internals::view(y, {size}, {size + 1}).fill_(1);
  return y;
}

}  // namespace gradus
