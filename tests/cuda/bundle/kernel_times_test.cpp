// Stands in for CUPTI and the driver: hands kernel_times.cpp some records when it flushes. CTest checks the table.

#include <cupti_activity.h>

#include <cstdint>
#include <cstring>
#include <vector>

extern "C" int InitializeInjection();

namespace {

// The record that this version of CUPTI writes.
#if CUDA_VERSION >= 13000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif

CUpti_BuffersCallbackRequestFunc request_buffer = nullptr;
CUpti_BuffersCallbackCompleteFunc complete_buffer = nullptr;
CUpti_ActivityKind enabled_kind = CUPTI_ACTIVITY_KIND_INVALID;

KernelRecord kernel_record(const char* name, std::uint64_t start, std::uint64_t end) {
  KernelRecord record{};
  record.kind = enabled_kind;
  record.name = name;
  record.start = start;
  record.end = end;
  return record;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request;
  complete_buffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  enabled_kind = kind;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t valid_bytes, CUpti_Activity** record) {
  auto* const next = *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + sizeof(KernelRecord);
  if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

/// A forced flush can deliver a kernel that has not ended.
CUptiResult cuptiActivityFlushAll(std::uint32_t /*flags*/) {
  const char* map = "_ZN6gradus4cuda6detail3mapIfEEvPT_";  // void gradus::cuda::detail::map<float>(float*)
  const std::vector records{kernel_record(map, 1'000'000, 1'500'000),
                            kernel_record("cublas_gemm", 2'000'000, 8'000'000),
                            kernel_record(map, 8'000'000, 9'500'000), kernel_record("unfinished", 9'600'000, 0)};
  std::uint8_t* buffer = nullptr;
  std::size_t bytes = 0, most_records = 0;
  request_buffer(&buffer, &bytes, &most_records);
  std::memcpy(buffer, records.data(), records.size() * sizeof(KernelRecord));
  complete_buffer(nullptr, 0, buffer, bytes, records.size() * sizeof(KernelRecord));
  return CUPTI_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main() { return InitializeInjection() == 1 ? 0 : 1; }
