#pragma once

// The GPU's caching allocator, and temporary buffers from it.

#include "gradus/backend/cuda/status.hpp"
#include "gradus/core/storage.hpp"

namespace gradus::cuda::detail {

/// Null if there is no room. A capture forbids cudaMalloc, because a replay would not repeat it. Our graphs own
/// their blocks for as long as they live, so the rule is lifted for this call.
inline void* allocate_on_device(Index bytes) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, static_cast<std::size_t>(bytes));
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  check(status, "cudaMalloc");
  return block;
}

/// A block may be reused as soon as it is freed, because all work is in order on one stream. Never destroyed.
inline CachingAllocator& allocator() {
  static auto* const instance = [] {
    constexpr Index kForLibraries = Index{256} << 20;  // cuBLAS and graphs allocate for themselves.
    std::size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    const auto release = [](void* block) { check(cudaFree(block), "cudaFree"); };
    return new CachingAllocator({"GPU", allocate_on_device, release, kMemoryGuard},
                                larger(static_cast<Index>(free) - kForLibraries, 0));
  }();
  return *instance;
}

/// Working memory on the device.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index count) : storage_(allocator(), count * Index{sizeof(T)}) {}
  T* data() const { return static_cast<T*>(storage_.data()); }

 private:
  Storage storage_;
};

}  // namespace gradus::cuda::detail
