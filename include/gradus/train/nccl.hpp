#pragma once

// Define GRADUS_WITH_NCCL, and link NCCL.
#if defined(GRADUS_WITH_NCCL) && (defined(__CUDACC__) || defined(GRADUS_CUDA_EMULATOR))

#include <nccl.h>

#include "gradus/backend/cuda/cuda.hpp"
#include "gradus/train/tensor_sums.hpp"

namespace gradus::detail {

/// NCCL works on a stream of its own, so the sums overlap the kernels that follow.
template <>
class TensorSums<Cuda> {
 public:
  explicit TensorSums(train::Processes& processes) {
    ncclUniqueId id{};
    if (processes.leads()) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    processes.broadcast({id.internal, sizeof id.internal}).copy(id.internal, sizeof id.internal);
    check(ncclCommInitRank(&group_, static_cast<int>(processes.count), id, static_cast<int>(processes.rank)),
          "ncclCommInitRank");
    cuda::detail::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
    cuda::detail::check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  TensorSums(const TensorSums&) = delete;
  TensorSums& operator=(const TensorSums&) = delete;

  /// After an error the other processes may never answer, and destroying the group would wait for them.
  ~TensorSums() {
    if (std::uncaught_exceptions() > 0) return;
    ncclCommDestroy(group_);
    cudaEventDestroy(event_);
    cudaStreamDestroy(stream_);
  }

  void start(const Tensor<float, Cuda>& x) {
    float* const values = x.mutable_data();
    put_after(stream_, compute_stream());
    check(ncclAllReduce(values, values, static_cast<std::size_t>(x.numel()), ncclFloat, ncclSum, group_, stream_),
          "ncclAllReduce");
  }

  void advance() {}

  /// The host waits too: an MPI call while NCCL's kernels are pending can deadlock.
  void finish() {
    put_after(compute_stream(), stream_);
    Cuda::synchronize();
  }

 private:
  static cudaStream_t compute_stream() { return cuda::detail::Stream::instance().handle(); }

  static void check(ncclResult_t status, const char* call) {
    if (status == ncclSuccess) return;
    throw DeviceError("nccl",
                      fmt::format("{} failed: {}; NCCL_DEBUG=WARN shows more", call, ncclGetErrorString(status)));
  }

  void put_after(cudaStream_t later, cudaStream_t earlier) const {
    cuda::detail::check(cudaEventRecord(event_, earlier), "cudaEventRecord");
    cuda::detail::check(cudaStreamWaitEvent(later, event_, 0), "cudaStreamWaitEvent");
  }

  ncclComm_t group_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

}  // namespace gradus::detail

#endif
