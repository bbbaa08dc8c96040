#pragma once

#include "gradus/backend/cuda/fused_gemm.hpp"

namespace gradus::cuda::detail {

/// c = alpha·a·b + beta·c. With a beta of 0, c is not read.
template <Floating In, Floating Out>
void plain_gemm(const Gemm<In, Out>& problem, Wide<In> beta) {
  const BlasProduct<In, Out> p = to_column_major(problem);
  cublasHandle_t handle = Blas::instance().handle;
  const auto op_a = operation(p.a.transposes), op_b = operation(p.b.transposes);
  if (p.batch == 1) {
    check(cublasGemmEx(handle, op_a, op_b, p.m, p.n, p.k, &problem.alpha, p.a.data, kDataType<In>, p.a.leading,
                       p.b.data, kDataType<In>, p.b.leading, &beta, p.c.data, kDataType<Out>, p.c.leading,
                       compute_type<In>(), CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
    return;
  }
  check(cublasGemmStridedBatchedEx(handle, op_a, op_b, p.m, p.n, p.k, &problem.alpha, p.a.data, kDataType<In>,
                                   p.a.leading, p.a.batch_stride, p.b.data, kDataType<In>, p.b.leading,
                                   p.b.batch_stride, &beta, p.c.data, kDataType<Out>, p.c.leading, p.c.batch_stride,
                                   p.batch, compute_type<In>(), CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
}

template <std::floating_point A>
struct ScaledSum {
  A factor;
  GRADUS_HOST_DEVICE A operator()(A x, A y) const { return x * factor + y; }
};

/// c = beta·addend + bias
template <Floating In, Floating Out>
void fill_with_addends(const Gemm<In, Out>& p) {
  using A = Wide<In>;
  const Shape shape{p.batch, p.m, p.n};
  const Strided<Out> c{p.c.data, {p.c.batch_stride, p.c.row_stride, 1}};
  const Strided<const Out> addend{p.addend, c.strides};
  const Strided<const A> bias{p.bias, {0, 0, 1}};
  if (p.bias == nullptr) return p.addend == nullptr ? clear(shape, c) : copy(shape, c, addend, p.beta);
  p.addend == nullptr ? copy(shape, c, bias) : map<A>(shape, ScaledSum<A>{p.beta}, c, addend, bias);
}

template <Floating In, Floating Out>
void gemm(const Gemm<In, Out>& p) {
  if (p.batch * p.m * p.n == 0) return;
  if (p.k == 0) return fill_with_addends(p);
  if (p.bias == nullptr && p.addend == nullptr) return plain_gemm(p, 0);
  if (p.bias == nullptr && p.addend == p.c.data) return plain_gemm(p, p.beta);
  if constexpr (std::same_as<In, Out> && !std::same_as<In, double>) {
    if (try_fused_gemm(p)) return;
  }
  fill_with_addends(p);
  plain_gemm(p, 1);
}

}  // namespace gradus::cuda::detail
