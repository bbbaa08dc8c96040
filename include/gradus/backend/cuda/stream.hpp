#pragma once

// The CUDA stream that all work goes on, and copies between the host and the GPU.

#include <array>
#include <cstring>
#include <utility>

#include "gradus/backend/cuda/status.hpp"
#include "gradus/backend/problems.hpp"
#include "gradus/core/host_events.hpp"

namespace gradus::cuda::detail {

/// The first index that a kernel found out of range. It lies in pinned memory, which host and GPU can both access.
struct IndexFault {
  IndexRange range;
  Index index;
};

/// The one compute stream, with pinned staging buffers for uploads.
class Stream {
 public:
  /// Never destroyed: by then the driver may be gone.
  static Stream& instance() {
    static auto* const stream = new Stream;
    return *stream;
  }

  cudaStream_t handle() const { return handle_; }
  IndexFault* index_fault() const { return index_fault_; }

  /// Returns once `source` may change. Two pinned buffers alternate, so the host waits only if the GPU is two
  /// copies behind.
  void upload(void* target, const void* source, Index bytes) {
    note_host_access("copy to the GPU");
    for (Index done = 0; done < bytes; done += kStageBytes) {
      const auto size = static_cast<std::size_t>(smaller(kStageBytes, bytes - done));
      const Stage& stage = stages_[copies_++ % 2];
      check(cudaEventSynchronize(stage.copied), "cudaEventSynchronize");
      std::memcpy(stage.memory, static_cast<const char*>(source) + done, size);
      check(cudaMemcpyAsync(static_cast<char*>(target) + done, stage.memory, size, cudaMemcpyHostToDevice, handle_),
            "cudaMemcpyAsync");
      check(cudaEventRecord(stage.copied, handle_), "cudaEventRecord");
    }
  }

  void download(void* target, const void* source, Index bytes) {
    note_host_access("copy from the GPU");
    if (bytes > 0) {
      check(cudaMemcpyAsync(target, source, static_cast<std::size_t>(bytes), cudaMemcpyDeviceToHost, handle_),
            "cudaMemcpyAsync");
    }
    synchronize();
  }

  void synchronize() {
    note_host_access("wait for the GPU");
    check(cudaStreamSynchronize(handle_), "cudaStreamSynchronize");
    const IndexFault fault = std::exchange(*index_fault_, {});
    if (fault.range.op != nullptr) fault.range.reject(fault.index);
  }

  bool is_capturing = false;

 private:
  static constexpr Index kStageBytes = Index{16} << 20;

  struct Stage {
    void* memory = nullptr;
    cudaEvent_t copied = nullptr;
  };

  Stream() {
    check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "cudaStreamCreate");
    for (Stage& stage : stages_) {
      stage.memory = pinned(kStageBytes);
      check(cudaEventCreateWithFlags(&stage.copied, cudaEventDisableTiming), "cudaEventCreate");
    }
    index_fault_ = new (pinned(sizeof(IndexFault))) IndexFault{};
  }

  static void* pinned(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "cudaHostAlloc");
    return memory;
  }

  void note_host_access(const char* action) const {
    note_host_event();
    require(!is_capturing, "replay",
            "a step that is being recorded cannot {}; it must do the same work on every call", action);
  }

  cudaStream_t handle_ = nullptr;
  std::array<Stage, 2> stages_;
  std::size_t copies_ = 0;
  IndexFault* index_fault_ = nullptr;
};

}  // namespace gradus::cuda::detail
