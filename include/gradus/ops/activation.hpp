#pragma once

// Activation functions: sigmoid, softplus, ReLU and its variants, SiLU and GELU.

#include "gradus/kernels/activation.hpp"
#include "gradus/ops/support/elementwise.hpp"

namespace gradus {
namespace detail {

struct Sigmoid {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return sigmoid(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return sigmoid(x) * sigmoid(-x);
  }
};

/// ln(1 + e^x), in a form that cannot overflow
struct Softplus {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return Relu::value(x) + log1p(exp(-abs(x)));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return sigmoid(x);
  }
};

template <std::floating_point A>
struct LeakyRelu {
  A negative_slope;
  template <Real R>
  GRADUS_HOST_DEVICE R value(R x) const {
    return x * derivative(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE R derivative(R x) const {
    return select(x > R(0), R(1), R(negative_slope));
  }
};

template <std::floating_point A>
struct Elu {
  A alpha;
  template <Real R>
  GRADUS_HOST_DEVICE R value(R x) const {
    return select(x > R(0), x, R(alpha) * expm1(x));
  }
  template <Real R>
  GRADUS_HOST_DEVICE R derivative(R x) const {
    return select(x > R(0), R(1), R(alpha) * exp(x));
  }
};

}  // namespace detail

template <Floating T, Device D>
Tensor<T, D> sigmoid(const Tensor<T, D>& x) {
  return unary<detail::Sigmoid>("sigmoid", x);
}

template <Floating T, Device D>
Tensor<T, D> softplus(const Tensor<T, D>& x) {
  return unary<detail::Softplus>("softplus", x);
}

template <Floating T, Device D>
Tensor<T, D> relu(const Tensor<T, D>& x) {
  return unary<Relu>("relu", x);
}

template <Floating T, Device D>
Tensor<T, D> relu2(const Tensor<T, D>& x) {
  return unary<ReluSquared>("relu2", x);
}

template <Floating T, Device D>
Tensor<T, D> silu(const Tensor<T, D>& x) {
  return unary<Silu>("silu", x);
}

template <Floating T, Device D>
Tensor<T, D> gelu(const Tensor<T, D>& x) {
  return unary<Gelu>("gelu", x);
}

template <Floating T, Device D>
Tensor<T, D> gelu_tanh(const Tensor<T, D>& x) {
  return unary<GeluTanh>("gelu_tanh", x);
}

template <Floating T, Device D>
Tensor<T, D> leaky_relu(const Tensor<T, D>& x, double negative_slope = 0.01) {
  return unary("leaky_relu", x, detail::LeakyRelu<Wide<T>>{static_cast<Wide<T>>(negative_slope)});
}

template <Floating T, Device D>
Tensor<T, D> elu(const Tensor<T, D>& x, double alpha = 1) {
  return unary("elu", x, detail::Elu<Wide<T>>{static_cast<Wide<T>>(alpha)});
}

}  // namespace gradus
