#pragma once

#include <type_traits>

#include "gradus/autograd/shadow.hpp"
#include "gradus/ops/arithmetic.hpp"
#include "gradus/ops/matmul.hpp"

namespace gradus {
namespace detail {

/// x as a [rows, last axis] matrix that GEMM can read.
template <Floating T, Device D>
Tensor<T, D> as_rows(const Tensor<T, D>& x) {
  return gemm_ready(x.detach().reshape({row_count("linear", x.shape()), x.size(-1)}));
}

/// target (+)= a·b, for a contiguous [m, n] target.
template <Device D, Floating In, Floating Out>
void multiply_into(Destination<Out> target, Index m, Index n, Index k, Matrix<const In> a, Matrix<const In> b) {
  D::gemm(Gemm<In, Out>{.m = m,
                        .n = n,
                        .k = k,
                        .a = a,
                        .b = b,
                        .c = {target.data, n},
                        .addend = target.accumulate ? target.data : nullptr});
}

}  // namespace detail

/// x·weightᵀ + bias + residual in one product: [..., in] and [out, in] give [..., out]. The last two may be
/// undefined. With bf16 inputs the parameters may be float, and then so are their gradients.
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> linear(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                    const std::type_identity_t<Tensor<W, D>>& bias = {},
                    const std::type_identity_t<Tensor<T, D>>& residual = {}) {
  using namespace detail;
  require(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1), "linear",
          "the input must be [..., in] and the weight [out, in]; got {} and {}", x.shape(), weight.shape());
  const Index rows = row_count("linear", x.shape()), in = weight.size(1), out = weight.size(0);
  auto y = Tensor<T, D>::empty(x.shape().with(-1, out));
  if (bias.defined())
    require(bias.shape() == Shape{out}, "linear", "the bias must be [{}]; got {}", out, bias.shape());
  if (residual.defined())
    require(residual.shape() == y.shape(), "linear", "the residual must be {}; got {}", y.shape(),
            residual.shape());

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
                [=, input = Saved(input), weight = Saved(weight)](const auto& dy, auto dx, auto dweight, auto dbias,
                                                                  auto dresidual) {
                  const auto slopes = as_rows(dy);
                  if (dx)
                    multiply_into<D>(dx.destination(), rows, in, out, as_matrix(slopes),
                                     as_matrix(gemm_ready(read_as<T>(*weight))));
                  if (dweight)
                    multiply_into<D>(dweight.destination(), out, in, rows, as_matrix(slopes).transposed(),
                                     as_matrix(*input));
                  if (dbias) dbias += cast<W>(wide_sum_to(slopes, {out}));
                  dresidual += dy;
                });
}

/// The twins of the fused ops: the same functions, from basic ops.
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
}  // namespace gradus
