#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>

// The emulated GPU as tests see it, and the parts that its own files share.

namespace gradus::emulator {

/// The machine to imitate. A program takes these from GRADUS_EMULATE, as "architecture=75", "driver=0" and so on.
struct Settings {
  int architecture = 90;
  int gpus = 1;  ///< A process uses one of them.
  bool has_driver = true;
  bool runs_backwards = false;     ///< Runs blocks, warps and lanes in descending order.
  bool has_fused_products = true;  ///< Whether cuBLASLt finds a kernel.
  bool does_work = true;  ///< If not, it only allocates, which shows the memory of a model too large to compute.
  std::int64_t memory_bytes = std::int64_t{16} << 30;
};

struct Counts {
  std::int64_t kernel_launches = 0, graph_launches = 0, captures = 0, waits = 0, allocations = 0;
};

Settings& settings();
Counts& counts();

/// Records the first fault. As on hardware, every later call then fails.
void report_fault(const std::string& description);

/// Returns the fault, if any, and makes the machine usable again.
std::string take_fault();
const std::string& fault();

/// Adds work to the stream, or to the graph that is being captured. It runs only when the host waits for it.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Device memory faults when host code touches it, which it can tell only because kernels run while it is open.
void open_memory(bool is_open);
void* allocate_memory(std::size_t bytes);
bool free_memory(void* block);
std::int64_t allocated_bytes();

/// Whether the bytes lie inside what one tensor may use.
bool is_device_range(const void* first, std::size_t bytes);
bool is_device_pointer(const void* pointer);

/// Reports a fault for any write outside a tensor.
void check_guard_zones();

}  // namespace gradus::emulator
