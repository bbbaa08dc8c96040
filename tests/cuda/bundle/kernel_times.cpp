// Prints the time of each kernel when a program exits, those of cuBLAS, cuDNN and graphs included. The CUDA driver
// loads this library into any program if CUDA_INJECTION64_PATH names it.

#include <cupti_activity.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

struct KernelTotal {
  std::uint64_t nanoseconds = 0, launches = 0;
};

/// CUPTI hands over its records on a thread of its own.
std::mutex totals_mutex;
std::map<std::string, KernelTotal> totals_by_symbol;

/// Without the parameters, and without the namespaces that would fill the line.
std::string readable_name(const std::string& symbol) {
  char* const demangled = abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr);
  std::string name = demangled == nullptr ? symbol : demangled;
  std::free(demangled);
  for (const std::string noise : {"void ", "gradus::", "cuda::", "detail::", "kernels::"}) {
    for (std::size_t at = 0; (at = name.find(noise, at)) != std::string::npos;) name.erase(at, noise.size());
  }
  if (const std::size_t end = name.rfind(">("); end != std::string::npos) name.resize(end + 1);
  return name;
}

void CUPTIAPI provide_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *bytes = std::size_t{4} << 20;
  *buffer = static_cast<std::uint8_t*>(std::malloc(*bytes));
  *most_records = 0;  // As many as fit
}

void CUPTIAPI read_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*bytes*/, std::size_t valid_bytes) {
  const std::lock_guard lock(totals_mutex);
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS;) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    // CUDA 12's record. Later versions add fields at its end.
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    if (kernel.name == nullptr || kernel.end <= kernel.start) continue;
    KernelTotal& total = totals_by_symbol[kernel.name];
    total.nanoseconds += kernel.end - kernel.start;
    ++total.launches;
  }
  std::free(buffer);
}

void print_kernel_times() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  const std::lock_guard lock(totals_mutex);
  if (totals_by_symbol.empty()) return;
  std::vector<std::pair<std::string, KernelTotal>> rows(totals_by_symbol.begin(), totals_by_symbol.end());
  std::ranges::sort(rows, std::greater{}, [](const auto& row) { return row.second.nanoseconds; });
  double all = 0;
  for (const auto& row : rows) all += static_cast<double>(row.second.nanoseconds);
  std::printf("%10s %7s %10s %9s  %s\n", "total ms", "share", "mean us", "launches", "kernel");
  for (const auto& [symbol, total] : rows) {
    const auto time = static_cast<double>(total.nanoseconds), launches = static_cast<double>(total.launches);
    std::printf("%10.2f %6.1f%% %10.1f %9.0f  %.240s\n", time / 1e6, 100 * time / all, time / 1e3 / launches,
                launches, readable_name(symbol).c_str());
  }
}

}  // namespace

/// The driver calls this as it starts. It returns 1 for success.
extern "C" int InitializeInjection() {
  CUptiResult status = cuptiActivityRegisterCallbacks(provide_buffer, read_buffer);
  if (status == CUPTI_SUCCESS) status = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  if (status == CUPTI_SUCCESS) return std::atexit(print_kernel_times) == 0 ? 1 : 0;
  std::printf("CUPTI cannot time the kernels: error %d\n", static_cast<int>(status));
  return 0;
}
