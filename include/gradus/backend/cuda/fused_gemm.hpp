#pragma once

// Products through cuBLASLt, which can add a bias and an addend, or run an epilogue, in the same kernel.

#include <memory>
#include <optional>

#include "gradus/backend/cuda/blas.hpp"
#include "gradus/backend/cuda/column_major.hpp"
#include "gradus/backend/cuda/map.hpp"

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

template <Floating In, Floating Out>
Owned<cublasLtMatmulPreference_t> preferences(const BlasProduct<In, Out>& p, const Out* addend) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t> owned(preference, cublasLtMatmulPreferenceDestroy);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Blas::kWorkspaceBytes});
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(p.a.data, p.a.batch_stride));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(p.b.data, p.b.batch_stride));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addend, p.c.batch_stride));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(p.c.data, p.c.batch_stride));
  return owned;
}

template <Floating In, Floating Out>
void set_epilogue(cublasLtMatmulDesc_t product, const BlasProduct<In, Out>& p, const Epilogue<Out>& epilogue,
                  const Out* bias) {
  constexpr std::uint32_t kCodes[] = {0, CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_DGELU};
  const std::uint32_t code = kCodes[epilogue.kind] | (bias != nullptr ? std::uint32_t{CUBLASLT_EPILOGUE_BIAS} : 0U);
  if (code != 0) set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, code);
  if (bias != nullptr) set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  if (epilogue.kind != Epilogue<Out>::kNone) {
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, epilogue.data);
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, std::int64_t{p.c.leading});
  }
}

/// For some unsupported combinations of types and epilogues, cuBLASLt's status is "invalid value".
inline bool is_declined(cublasStatus_t status) {
  return is_unsupported(status) || status == CUBLAS_STATUS_INVALID_VALUE;
}

/// False, with nothing written, if cuBLASLt offers no algorithm for the problem, or accepts none that it offered.
template <Floating In, Floating Out>
bool try_fused_gemm(const Gemm<In, Out>& problem, const Epilogue<Out>& epilogue = {}) {
  const Blas& blas = Blas::instance();
  const BlasProduct<In, Out> p = to_column_major(problem);
  cublasLtMatmulDesc_t product = nullptr;
  check(cublasLtMatmulDescCreate(&product, compute_type<In>(), kDataType<Wide<In>>), "cublasLtMatmulDescCreate");
  const Owned<cublasLtMatmulDesc_t> owned(product, cublasLtMatmulDescDestroy);
  set(product, CUBLASLT_MATMUL_DESC_TRANSA, operation(p.a.transposes));
  set(product, CUBLASLT_MATMUL_DESC_TRANSB, operation(p.b.transposes));

  std::optional<Buffer<Out>> bias;  // It must have the output's type, and be aligned.
  if (problem.bias != nullptr) {
    copy({problem.n}, Strided<Out>{bias.emplace(problem.n).data(), {1}},
         Strided<const Wide<In>>{problem.bias, {1}});
  }
  set_epilogue<In, Out>(product, p, epilogue, bias ? bias->data() : nullptr);

  const Out* const addend = problem.addend != nullptr ? problem.addend : p.c.data;
  const Wide<In> beta = problem.addend != nullptr ? problem.beta : 0;
  const auto a = describe(p.a, p.batch), b = describe(p.b, p.batch), c = describe(p.c, p.batch);
  constexpr int kMostAlgorithms = 4;
  cublasLtMatmulHeuristicResult_t algorithms[kMostAlgorithms]{};
  int count = 0;
  cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(blas.lt_handle, product, a.get(), b.get(), c.get(), c.get(),
                                     preferences(p, addend).get(), kMostAlgorithms, algorithms, &count);
  if (is_declined(status)) return false;
  check(status, "cublasLtMatmulAlgoGetHeuristic");
  for (int i = 0; i < count; ++i) {
    if (algorithms[i].state != CUBLAS_STATUS_SUCCESS) continue;
    status = cublasLtMatmul(blas.lt_handle, product, &problem.alpha, p.a.data, a.get(), p.b.data, b.get(), &beta,
                            addend, c.get(), p.c.data, c.get(), &algorithms[i].algo, blas.workspace.data(),
                            Blas::kWorkspaceBytes, Stream::instance().handle());
    if (is_declined(status)) continue;
    check(status, "cublasLtMatmul");
    return true;
  }
  return false;
}

/// Runs a product with an epilogue, if cuBLASLt's rules allow it and it is likely to be faster.
template <Floating In, Floating Out>
bool try_gemm(const Gemm<In, Out>& p, const Epilogue<Out>& epilogue) {
  if (p.batch != 1 || p.m * p.n * p.k == 0) return false;
  // On the GPUs before and after Hopper, cuBLASLt's GELU is reported to be slower than a kernel of its own.
  return architecture() / 10 == 9 && to_column_major(p).c.leading % 8 == 0 && try_fused_gemm(p, epilogue);
}

}  // namespace gradus::cuda::detail
