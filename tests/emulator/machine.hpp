#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <typeinfo>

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

/// Takes over the machine's work, to count it at sizes that are too large to compute.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Runs whichever of a kernel's blocks it likes.
  virtual void run_grid(const std::type_info& signature, unsigned blocks,
                        const std::function<void(unsigned)>& run_block) = 0;
  /// A load or a store by the block that is running.
  virtual void on_access(const void* address, std::size_t bytes, bool is_store) = 0;
  /// A call of cuBLAS or cuDNN, which computes nothing. The bytes are those of each operand, once.
  virtual void on_library_call(const char* name, double flops, double bytes) = 0;
};

/// Or null. While there is one, fresh memory is zeros and not NaN, and takes no room until it is written.
inline Observer* observer = nullptr;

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

/// The tensor that holds this address; empty if none does.
std::span<const char> tensor_at(const void* address);

/// Reports a fault for any write outside a tensor.
void check_guard_zones();

/// As on an H100, an A100 and a T4.
inline int shared_bytes_in_sm() {
  if (settings().architecture >= 90) return 228 << 10;
  return (settings().architecture >= 80 ? 164 : 64) << 10;
}

}  // namespace gradus::emulator
