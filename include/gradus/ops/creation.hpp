#pragma once

#include "gradus/autograd/tensor.hpp"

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
struct Progression {
  T* y;
  Step start, step;
  GRADUS_HOST_DEVICE void operator()(Index i) const { y[i] = static_cast<T>(start + step * static_cast<Step>(i)); }
};

template <Numeric T, Device D, Scalar Step>
Tensor<T, D> progression(Index count, Step start, Step step) {
  auto y = Tensor<T, D>::empty({count});
  D::for_each(count, 1, Progression<T, Step>{y.mutable_data(), start, step});
  return y;
}

}  // namespace detail

/// start, start + step, ... up to but without stop.
template <Numeric T = Index, Device D = Cpu>
Tensor<T, D> arange(Index start, Index stop, Index step = 1) {
  require(step != 0, "arange", "the step must not be 0");
  const Index span = step > 0 ? stop - start : start - stop;
  return detail::progression<T, D>(detail::ceil_div(detail::larger(span, 0), std::abs(step)), start, step);
}

template <Numeric T = Index, Device D = Cpu>
Tensor<T, D> arange(Index count) {
  return arange<T, D>(0, count);
}

/// `count` evenly spaced values, both ends included.
template <Floating T = float, Device D = Cpu>
Tensor<T, D> linspace(double first, double last, Index count) {
  return detail::progression<T, D>(count, first,
                                   (last - first) / static_cast<double>(detail::larger(count - 1, 1)));
}

template <Element T = float, Device D = Cpu>
Tensor<T, D> eye(Index size) {
  auto y = zeros<T, D>({size, size});
  detail::Internals::view(y, {size}, {size + 1}).fill_(1);
  return y;
}

}  // namespace gradus
