#pragma once

// GPT-2's feedforward layer as one op, for a backend that can compute GELU and its gradient inside the products.
// It equals linear(gelu_tanh(linear(x, ...)), ...), which is what every other backend runs.

#include "gradus/kernels/activation.hpp"
#include "gradus/ops/fused/linear.hpp"

namespace gradus::detail {

struct GeluMlpForm {};

/// gelu_tanh(x·up_weightᵀ + up_bias)·down_weightᵀ + down_bias + residual. The biases and residual may be undefined.
template <Floating T, WeightOf<T> W, HasEpilogues<T> D>
Tensor<T, D> gelu_mlp(const Tensor<T, D>& x, const Tensor<W, D>& up_weight, const Tensor<W, D>& up_bias,
                      const Tensor<W, D>& down_weight, const Tensor<W, D>& down_bias,
                      const Tensor<T, D>& residual) {
  require(x.rank() >= 1 && x.size(-1) == up_weight.size(1), "linear",
          "the input must be [..., in] and the weight [out, in]; got {} and {}", x.shape(), up_weight.shape());
  const Index rows = row_count("linear", x.shape()), dim = x.size(-1), hidden = up_weight.size(0);
  const auto input = as_rows(x), up = gemm_ready(read_as<T>(up_weight));
  const auto wide_bias = up_bias.defined() ? dense(cast<Wide<T>>(up_bias.detach())) : Tensor<Wide<T>, D>{};
  const auto preactivation = Tensor<T, D>::empty({rows, hidden}), activation = Tensor<T, D>::empty({rows, hidden});
  auto product = product_into(Destination<T>{activation.mutable_data()}, rows, hidden, dim, as_matrix(input),
                              as_matrix(up).transposed());
  product.bias = data_or_null(wide_bias);
  if (!D::try_gemm(product, {Epilogue<T>::kGelu, preactivation.mutable_data()})) {
    product.c.data = preactivation.mutable_data();
    D::gemm(product);
    map_into(activation, Value<GeluTanh>{}, preactivation);
  }
  auto y = [&] {
    const NoGrad scope;
    return linear(activation.reshape(x.shape().with(-1, hidden)), down_weight, down_bias, residual);
  }();

  return record(
      "gelu_mlp", std::move(y), inputs(x, up_weight, up_bias, down_weight, down_bias, residual),
      differentiable([=, input = Saved(input), activation = Saved(activation), up_weight = Saved(up_weight),
                      up_bias = Saved(up_bias),
                      down_weight = Saved(down_weight)](const auto& dy, auto dx, auto dup_weight, auto dup_bias,
                                                        auto ddown_weight, auto ddown_bias, auto dresidual) {
        if (creates_graph())
          return backward_through(GeluMlpForm{}, dy, Operand{dx, *input}, Operand{dup_weight, *up_weight},
                                  Operand{dup_bias, *up_bias}, Operand{ddown_weight, *down_weight},
                                  Operand{ddown_bias}, Operand{dresidual});
        const auto grad_output = as_rows(dy);
        add_parameter_grads(ddown_weight, ddown_bias, grad_output, activation);
        dresidual += dy;
        if (!dx && !dup_weight && !dup_bias) return;

        const auto down = gemm_ready(read_as<T>(*down_weight)), grad_hidden = Tensor<T, D>::empty({rows, hidden});
        const auto back = product_into(Destination<T>{grad_hidden.mutable_data()}, rows, hidden, down.size(0),
                                       as_matrix(grad_output), as_matrix(down));
        if (!D::try_gemm(back, {Epilogue<T>::kGeluBackward, const_cast<T*>(preactivation.data())})) {
          D::gemm(back);
          map_into(grad_hidden, UnaryBackward<GeluTanh>{}, grad_hidden, preactivation);
        }
        if (dx)
          multiply_into<D>(dx.destination(), rows, dim, hidden, as_matrix(grad_hidden),
                           as_matrix(gemm_ready(read_as<T>(*up_weight))));
        add_parameter_grads(dup_weight, dup_bias, grad_hidden, input);
      }));
}

template <std::floating_point A, Device D>
Tensor<A, D> compose(const GeluMlpForm& /*form*/, const std::vector<Tensor<A, D>>& x) {
  return composed::linear(gelu_tanh(composed::linear(x[0], x[1], x[2])), x[3], x[4], x[5]);
}

}  // namespace gradus::detail
