#pragma once

#include <memory>
#include <optional>

#include "gradus/backend/cuda/blas.hpp"
#include "gradus/backend/cuda/column_major.hpp"
#include "gradus/backend/cuda/map.hpp"

// Products whose bias or addend cuBLASLt adds in the same kernel.

namespace gradus::cuda::detail {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Value>
void set(cublasLtMatmulDesc_t target, cublasLtMatmulDescAttributes_t name, const Value& value) {
  check(cublasLtMatmulDescSetAttribute(target, name, &value, sizeof(Value)), "cublasLtMatmulDescSetAttribute");
}

template <std::integral Value>
void set(cublasLtMatrixLayout_t target, cublasLtMatrixLayoutAttribute_t name, Value value) {
  check(cublasLtMatrixLayoutSetAttribute(target, name, &value, sizeof value), "cublasLtMatrixLayoutSetAttribute");
}

template <std::integral Value>
void set(cublasLtMatmulPreference_t target, cublasLtMatmulPreferenceAttributes_t name, Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(target, name, &value, sizeof value),
        "cublasLtMatmulPreferenceSetAttribute");
}

template <class T>
Owned<cublasLtMatrixLayout_t> describe(const BlasOperand<T>& matrix, int batch) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, kDataType<std::remove_const_t<T>>,
                                   static_cast<std::uint64_t>(matrix.rows),
                                   static_cast<std::uint64_t>(matrix.columns), matrix.leading),
        "cublasLtMatrixLayoutCreate");
  Owned<cublasLtMatrixLayout_t> owned(layout, cublasLtMatrixLayoutDestroy);
  if (batch > 1) {
    set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, std::int32_t{batch});
    set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{matrix.batch_stride});
  }
  return owned;
}

/// The heuristic assumes 256 bytes unless it is told, and views are often less aligned.
template <class T>
std::uint32_t alignment_of(const T* data, Index batch_stride) {
  const auto bits =
      reinterpret_cast<std::uintptr_t>(data) | static_cast<std::uintptr_t>(batch_stride) * sizeof(T) | 256U;
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

template <Floating T>
Owned<cublasLtMatmulPreference_t> preferences(const BlasProduct<T, T>& p, const T* addend) {
  cublasLtMatmulPreference_t wishes = nullptr;
  check(cublasLtMatmulPreferenceCreate(&wishes), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t> owned(wishes, cublasLtMatmulPreferenceDestroy);
  set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Blas::kWorkspaceBytes});
  set(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(p.a.data, p.a.batch_stride));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(p.b.data, p.b.batch_stride));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addend, p.c.batch_stride));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(p.c.data, p.c.batch_stride));
  return owned;
}

/// False, with c untouched, if cuBLASLt has no kernel for the problem.
template <Floating T>
bool try_fused_gemm(const Gemm<T, T>& problem) {
  const Blas& blas = Blas::instance();
  const BlasProduct<T, T> p = to_column_major(problem);
  cublasLtMatmulDesc_t product = nullptr;
  check(cublasLtMatmulDescCreate(&product, compute_type<T>(), kDataType<Wide<T>>), "cublasLtMatmulDescCreate");
  const Owned<cublasLtMatmulDesc_t> owned(product, cublasLtMatmulDescDestroy);
  set(product, CUBLASLT_MATMUL_DESC_TRANSA, operation(p.a.transposes));
  set(product, CUBLASLT_MATMUL_DESC_TRANSB, operation(p.b.transposes));

  std::optional<Buffer<T>> bias;  // It must have the output's type, and be aligned.
  if (problem.bias != nullptr) {
    copy({problem.n}, Strided<T>{bias.emplace(problem.n).data(), {1}}, Strided<const Wide<T>>{problem.bias, {1}});
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<const void*>(bias->data()));
  }

  const T* const addend = problem.addend != nullptr ? problem.addend : p.c.data;
  const Wide<T> beta = problem.addend != nullptr ? problem.beta : 0;
  const auto a = describe(p.a, p.batch), b = describe(p.b, p.batch), c = describe(p.c, p.batch);
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      blas.light, product, a.get(), b.get(), c.get(), c.get(), preferences(p, addend).get(), 1, &choice, &choices);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "cublasLtMatmulAlgoGetHeuristic");
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || choices == 0) return false;
  check(cublasLtMatmul(blas.light, product, &problem.alpha, p.a.data, a.get(), p.b.data, b.get(), &beta, addend,
                       c.get(), p.c.data, c.get(), &choice.algo, blas.workspace.data(), Blas::kWorkspaceBytes,
                       Stream::instance().handle()),
        "cublasLtMatmul");
  return true;
}

}  // namespace gradus::cuda::detail
