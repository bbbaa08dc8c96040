#pragma once

// The fully connected layer as one op, with its bias and a residual added inside the product.

#include <functional>
#include <type_traits>

#include "gradus/autograd/bf16_weights.hpp"
#include "gradus/ops/matmul.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {
namespace detail {

/// x as a [rows, last axis] matrix that GEMM can read.
template <Floating T, Device D>
Tensor<T, D> as_rows(const Tensor<T, D>& x) {
  return gemm_ready(x.detach().reshape({row_count("linear", x.shape()), x.size(-1)}));
}

/// target (+)= a·b, for a contiguous [m, n] target.
template <Floating In, Floating Out>
Gemm<In, Out> product_into(Destination<Out> target, Index m, Index n, Index k, Matrix<const In> a,
                           Matrix<const In> b) {
  return {.m = m,
          .n = n,
          .k = k,
          .a = a,
          .b = b,
          .c = {target.data, n},
          .addend = target.accumulate ? target.data : nullptr};
}

template <Device D, Floating In, Floating Out>
void multiply_into(Destination<Out> target, Index m, Index n, Index k, Matrix<const In> a, Matrix<const In> b) {
  D::gemm(product_into(target, m, n, k, a, b));
}

/// dweight += grad_outputᵀ·input, and dbias += the sum of grad_output's rows.
template <Floating T, Floating W, Device D>
void add_parameter_grads(Grad<W, D> dweight, Grad<W, D> dbias, const Tensor<T, D>& grad_output,
                         const Saved<T, D>& input) {
  const Index rows = grad_output.size(0), out = grad_output.size(1);
  if (dweight) {
    multiply_into<D>(dweight.destination(), out, input->size(1), rows, as_matrix(grad_output).transposed(),
                     as_matrix(*input));
  }
  if (dbias) dbias += cast<W>(wide_sum_to(grad_output, {out}));
}

struct LinearForm {};

template <Floating T, Device D>
using RecomputeInput = std::function<Tensor<T, D>()>;

template <Floating T, Device D>
Saved<T, D> recomputed_input(const RecomputeInput<T, D>& recompute_input) {
  const NoGrad no_grad;
  const Unobserved scope;
  return Saved(as_rows(recompute_input()));
}

/// `linear`. If `recompute_input` is set, x is not kept, and backward gets it from that.
template <Floating T, WeightOf<T> W, Device D>
Tensor<T, D> linear_op(const Tensor<T, D>& x, const Tensor<W, D>& weight, const Tensor<W, D>& bias,
                       const Tensor<T, D>& residual, const RecomputeInput<T, D>& recompute_input) {
  require(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1), "linear",
          "the input must be [..., in] and the weight [out, in]; got {} and {}", x.shape(), weight.shape());
  const Index rows = row_count("linear", x.shape()), in = weight.size(1), out = weight.size(0);
  auto y = Tensor<T, D>::empty(x.shape().with(-1, out));
  if (bias.defined())
    require(bias.shape() == Shape{out}, "linear", "the bias must be [{}]; got {}", out, bias.shape());
  if (residual.defined())
    require(residual.shape() == y.shape(), "linear", "the residual must be {}; got {}", y.shape(),
            residual.shape());

  if (is_unfused()) return forward_through<T>(LinearForm{}, x, weight, bias, residual);
  const auto input = as_rows(x);
  const auto wide_bias = bias.defined() ? dense(cast<Wide<T>>(bias.detach())) : Tensor<Wide<T>, D>{};
  D::gemm(Gemm<T, T>{.m = rows,
                     .n = out,
                     .k = in,
                     .a = as_matrix(input),
                     .b = as_matrix(gemm_ready(read_as<T>(weight))).transposed(),
                     .c = {y.mutable_data(), out},
                     .addend = data_or_null(dense(residual)),
                     .bias = data_or_null(wide_bias)});

  return record("linear", std::move(y), inputs(x, weight, bias, residual),
                differentiable([=, kept = Saved(recompute_input ? Tensor<T, D>{} : input), weight = Saved(weight)](
                                   const auto& dy, auto dx, auto dweight, auto dbias, auto dresidual) {
                  const auto input =
                      recompute_input && (dweight || creates_graph()) ? recomputed_input(recompute_input) : kept;
                  if (creates_graph())
                    return backward_through(LinearForm{}, dy, Operand{dx, *input}, Operand{dweight, *weight},
                                            Operand{dbias}, Operand{dresidual});
                  const auto grad_output = as_rows(dy);
                  if (dx)
                    multiply_into<D>(dx.destination(), rows, in, out, as_matrix(grad_output),
                                     as_matrix(gemm_ready(read_as<T>(*weight))));
                  add_parameter_grads(dweight, dbias, grad_output, input);
                  dresidual += dy;
                }));
}

}  // namespace detail

/// x·weightᵀ + bias + residual in one product: [..., in] and [out, in] give [..., out]. The last two may be
/// undefined. With bf16 inputs the parameters may be float, and then so are their gradients.
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> linear(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                    const std::type_identity_t<Tensor<W, D>>& bias = {},
                    const std::type_identity_t<Tensor<T, D>>& residual = {}) {
  return detail::linear_op(x, weight, bias, residual, {});
}

/// Reference versions of the fused ops, composed of basic ops.
namespace composed {

template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> linear(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                    const std::type_identity_t<Tensor<W, D>>& bias = {},
                    const std::type_identity_t<Tensor<T, D>>& residual = {}) {
  auto y = matmul(x, cast<T>(weight).transpose());
  if (bias.defined()) y = y + cast<T>(bias);
  return residual.defined() ? y + residual : y;
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const LinearForm& /*form*/, const std::vector<Tensor<A, D>>& x) {
  return composed::linear(x[0], x[1], x[2], x[3]);
}

}  // namespace detail
}  // namespace gradus
