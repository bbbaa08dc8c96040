// The calls of cuBLASLt that the backend makes.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "emulator/product.hpp"

struct cublasLtContext {};

namespace {

using namespace gradus::emulator;

struct Description {
  cublasComputeType_t compute;
  cudaDataType scale_type;
  std::int32_t op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr, *aux = nullptr;
  std::int64_t aux_leading = 0;
};

struct Layout {
  StoredMatrix matrix;
  std::int32_t batch = 1;
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

/// What the heuristic returns.
struct Algorithm {
  Preference promised;
  int rank;
};

/// The header's handles point to opaque blocks. Ours point to the structs above.
template <class Ours, class Handle>
Ours& as(Handle handle) {
  return *reinterpret_cast<Ours*>(handle);
}

template <class Handle, class Ours>
cublasStatus_t create(Handle* handle, const Ours& value) {
  *handle = reinterpret_cast<Handle>(new Ours(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Ours, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &as<Ours>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

/// An attribute must come with exactly its documented size.
template <class Field>
cublasStatus_t assign(Field& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof(Field)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

StoredMatrix with_data(cublasLtMatrixLayout_t layout, const void* data) {
  StoredMatrix matrix = as<Layout>(layout).matrix;
  matrix.data = data;
  return matrix;
}

bool is_aligned(const void* pointer, std::uint64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

/// Each epilogue must get exactly the pointers that it uses.
cublasStatus_t check_epilogue(const Description& description, const Layout& d) {
  const std::uint32_t epilogue = description.epilogue;
  const bool adds_bias = epilogue == CUBLASLT_EPILOGUE_BIAS || epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  const bool has_aux = epilogue == CUBLASLT_EPILOGUE_GELU_AUX || epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS ||
                       epilogue == CUBLASLT_EPILOGUE_DGELU;
  if (!adds_bias && !has_aux && epilogue != CUBLASLT_EPILOGUE_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (adds_bias != (description.bias != nullptr) || has_aux != (description.aux != nullptr) ||
      (has_aux && (description.aux_leading % 8 != 0 || description.aux_leading < d.matrix.rows)) ||
      (has_aux && d.batch > 1)) {  // Their batch strides are 0, so the results would overlap.
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool is_possible = is_aligned(description.bias, 16) && is_aligned(description.aux, 16);
  return is_possible ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, cublasLtContext{}); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
  return create(handle, Description{compute, scale_type});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t leading) {
  return create(handle, Layout{{nullptr, type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns),
                                leading}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create(handle, Preference{});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy<Description>(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy<Layout>(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<Preference>(handle);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  auto& description = as<Description>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(description.op_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(description.op_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(description.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(description.bias, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) return assign(description.aux, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) return assign(description.aux_leading, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t bytes) {
  auto& layout = as<Layout>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return assign(layout.matrix.batch_stride, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    std::size_t bytes) {
  auto& preference = as<Preference>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(preference.workspace_bytes, value, bytes);
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(preference.reductions, value, bytes);
  const auto operand = static_cast<std::size_t>(name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  return operand < 4 ? assign(preference.alignments.at(operand), value, bytes) : CUBLAS_STATUS_NOT_SUPPORTED;
}

/// The chosen algorithm relies on all that the preference promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  if (wanted < 1) return CUBLAS_STATUS_INVALID_VALUE;
  *found = 0;
  const auto& description = as<Description>(product);
  if (const cublasStatus_t status = check_epilogue(description, as<Layout>(d)); status != CUBLAS_STATUS_SUCCESS)
    return status;
  const Product types{as<Layout>(a).matrix,
                      as<Layout>(b).matrix,
                      as<Layout>(c).matrix,
                      as<Layout>(d).matrix,
                      false,
                      false,
                      description.compute,
                      nullptr,
                      nullptr};
  if (!settings().has_fused_products || !is_supported(types)) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (; *found < std::min(wanted, 2); ++*found) {
    const Algorithm algorithm{as<Preference>(preference), *found};
    static_assert(sizeof algorithm <= sizeof results->algo);
    results[*found].state = CUBLAS_STATUS_SUCCESS;
    std::memcpy(&results[*found].algo, &algorithm, sizeof algorithm);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, std::size_t workspace_bytes,
                              cudaStream_t stream) {
  const auto& description = as<Description>(product);
  const auto& [promised, rank] = as<const Algorithm>(algorithm);
  if (rank < library_settings().rejected_algorithms) return CUBLAS_STATUS_NOT_SUPPORTED;
  const std::int32_t batch = as<Layout>(d_layout).batch;
  const bool batches_agree = as<Layout>(a_layout).batch == batch && as<Layout>(b_layout).batch == batch &&
                             as<Layout>(c_layout).batch == batch;
  const auto& [align_a, align_b, align_c, align_d] = promised.alignments;
  // These are faults and not statuses, because the backend would hide a status by falling back.
  if (!batches_agree || workspace_bytes < promised.workspace_bytes || !is_aligned(workspace, 256) ||
      !is_aligned(a, align_a) || !is_aligned(b, align_b) || !is_aligned(c, align_c) || !is_aligned(d, align_d) ||
      description.scale_type != (description.compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F)) {
    report_fault("a call of cublasLtMatmul has a wrong batch count, workspace, alignment or scale type");
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  ++library_counts().lt_products[description.epilogue];
  return enqueue_product(
      {with_data(a_layout, a), with_data(b_layout, b), with_data(c_layout, c), with_data(d_layout, d),
       description.op_a != CUBLAS_OP_N, description.op_b != CUBLAS_OP_N, description.compute, alpha, beta, batch,
       description.epilogue, description.bias, description.aux, description.aux_leading},
      stream);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
