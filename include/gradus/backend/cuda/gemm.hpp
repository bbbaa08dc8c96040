#pragma once

// Matrix products: by cuBLASLt if something can be fused in, and otherwise by cuBLAS.

#include "gradus/backend/cuda/fused_gemm.hpp"

namespace gradus::cuda::detail {

/// cuBLAS runs bf16 on some GPUs below sm_80, but does not promise to.
template <Floating In>
void check_gemm(cublasStatus_t status, const char* call) {
  if (std::same_as<In, bf16> && is_unsupported(status) && architecture() < 80) {
    throw DeviceError("cuda", fmt::format("{} failed: bf16 needs sm_80 or later, and the GPU is sm_{}; use f32",
                                          call, architecture()));
  }
  check(status, call);
}

/// cuBLAS's batched product forbids a batch stride of 0. cuBLASLt allows it.
template <Floating In, Floating Out>
bool broadcasts_over_batch(const Gemm<In, Out>& p) {
  return p.batch > 1 && (p.a.batch_stride == 0 || p.b.batch_stride == 0);
}

/// c = alpha·a·b + beta·c. With a beta of 0, c is not read.
template <Floating In, Floating Out>
void plain_gemm(const Gemm<In, Out>& problem, Wide<In> beta) {
  const BlasProduct<In, Out> p = to_column_major(problem);
  cublasHandle_t handle = Blas::instance().handle;
  const auto op_a = operation(p.a.transposes), op_b = operation(p.b.transposes);
  if (p.batch > 1 && !broadcasts_over_batch(problem)) {
    check_gemm<In>(
        cublasGemmStridedBatchedEx(handle, op_a, op_b, p.m, p.n, p.k, &problem.alpha, p.a.data, kDataType<In>,
                                   p.a.leading, p.a.batch_stride, p.b.data, kDataType<In>, p.b.leading,
                                   p.b.batch_stride, &beta, p.c.data, kDataType<Out>, p.c.leading, p.c.batch_stride,
                                   p.batch, compute_type<In>(), CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
    return;
  }
  for (Index i = 0; i < p.batch; ++i) {
    check_gemm<In>(cublasGemmEx(handle, op_a, op_b, p.m, p.n, p.k, &problem.alpha, p.a.data + i * p.a.batch_stride,
                                kDataType<In>, p.a.leading, p.b.data + i * p.b.batch_stride, kDataType<In>,
                                p.b.leading, &beta, p.c.data + i * p.c.batch_stride, kDataType<Out>, p.c.leading,
                                compute_type<In>(), CUBLAS_GEMM_DEFAULT),
                   "cublasGemmEx");
  }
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
  if (p.bias == nullptr && p.addend == nullptr) return clear(shape, c);
  if (p.bias == nullptr) return copy(shape, c, addend, p.beta);
  if (p.addend == nullptr) return copy(shape, c, bias);
  map<A>(shape, ScaledSum<A>{p.beta}, c, addend, bias);
}

template <Floating In, Floating Out>
void gemm(const Gemm<In, Out>& p) {
  if (p.batch * p.m * p.n == 0) return;
  if (p.k == 0) return fill_with_addends(p);
  const bool has_addends = p.bias != nullptr || (p.addend != nullptr && p.addend != p.c.data);
  const bool fuses_addends = has_addends && std::same_as<In, Out> && !std::same_as<In, double>;
  if ((fuses_addends || broadcasts_over_batch(p)) && try_fused_gemm(p)) return;
  if (!has_addends) return plain_gemm(p, p.addend == nullptr ? 0 : p.beta);
  fill_with_addends(p);
  plain_gemm(p, 1);
}

}  // namespace gradus::cuda::detail
