#pragma once

// All-reduce of GPU tensors with NCCL. Define GRADUS_WITH_NCCL, and link NCCL.
#if defined(GRADUS_WITH_NCCL) && (defined(__CUDACC__) || defined(GRADUS_CUDA_EMULATOR))

#include <nccl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "gradus/backend/cuda/cuda.hpp"
#include "gradus/train/parallel/tensor_sums.hpp"

namespace gradus::detail {

/// How many seconds a rank waits for an all-reduce: GRADUS_NCCL_TIMEOUT, or ten minutes as in PyTorch.
inline double nccl_timeout() {
  const char* text = std::getenv("GRADUS_NCCL_TIMEOUT");
  if (text == nullptr || *text == '\0') return 600;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  require(*end == '\0' && seconds > 0, "nccl", "GRADUS_NCCL_TIMEOUT must be a positive number of seconds; got '{}'",
          text);
  return seconds;
}

/// NCCL works on a stream of its own, so an all-reduce overlaps the kernels that follow it.
template <>
class TensorSums<Cuda> {
 public:
  explicit TensorSums(train::Processes& processes) {
    ncclUniqueId id{};
    if (processes.leads()) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    processes.broadcast({id.internal, sizeof id.internal}).copy(id.internal, sizeof id.internal);
    require_own_gpus(processes);
    check(ncclCommInitRank(&communicator_, static_cast<int>(processes.count), id, static_cast<int>(processes.rank)),
          "ncclCommInitRank");
    cuda::detail::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
    cuda::detail::check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  TensorSums(const TensorSums&) = delete;
  TensorSums& operator=(const TensorSums&) = delete;

  /// After an error the other ranks may never answer, and ncclCommDestroy would wait for them.
  ~TensorSums() {
    if (std::uncaught_exceptions() > 0) return;
    if (communicator_ != nullptr) ncclCommDestroy(communicator_);
    cudaEventDestroy(event_);
    cudaStreamDestroy(stream_);
  }

  void start(const Tensor<float, Cuda>& x) {
    float* const values = x.mutable_data();
    const auto count = static_cast<std::size_t>(x.numel());
    wait_on(stream_, compute_stream());
    check(ncclAllReduce(values, values, count, ncclFloat, ncclSum, communicator(), stream_), "ncclAllReduce");
  }

  void start_broadcast(const Tensor<float, Cuda>& x, Index source) {
    float* const values = x.mutable_data();
    const auto count = static_cast<std::size_t>(x.numel());
    wait_on(stream_, compute_stream());
    check(ncclBroadcast(values, values, count, ncclFloat, static_cast<int>(source), communicator(), stream_),
          "ncclBroadcast");
  }

  /// NCCL needs no help from the host, so this only looks for errors.
  void advance() {
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(communicator(), &status), "ncclCommGetAsyncError");
    if (status == ncclSuccess || status == ncclInProgress) return;
    abort_with(fmt::format("an all-reduce failed: {}", ncclGetErrorString(status)));
  }

  /// The host waits too: an MPI call while NCCL's kernels are pending can deadlock. It polls, because an all-reduce
  /// that has lost a rank never ends, and NCCL does not always notice the loss.
  void finish() {
    wait_on(compute_stream(), stream_);
    const auto start = std::chrono::steady_clock::now();
    while (cudaStreamQuery(compute_stream()) == cudaErrorNotReady) {
      advance();
      if (std::chrono::steady_clock::now() - start > timeout_)
        abort_with(fmt::format("an all-reduce did not end in {} s (GRADUS_NCCL_TIMEOUT)", timeout_.count()));
      std::this_thread::yield();
    }
    Cuda::synchronize();  // It reports a kernel's fault.
  }

 private:
  /// NCCL refuses a shared GPU with no more than "invalid usage". It tells GPUs apart by host and PCI address.
  static void require_own_gpus(train::Processes& processes) {
    int device = 0;
    std::array<char, 512> place{};
    cuda::detail::check(cudaGetDevice(&device), "cudaGetDevice");
    cuda::detail::check(cudaDeviceGetPCIBusId(place.data(), 32, device), "cudaDeviceGetPCIBusId");
    gethostname(place.data() + 32, place.size() - 33);
    std::vector<double> places(static_cast<std::size_t>(processes.count));
    const std::size_t hash = std::hash<std::string_view>{}({place.data(), place.size()});
    places[static_cast<std::size_t>(processes.rank)] = static_cast<double>(hash >> 12);  // Exact in a double
    places = processes.sum(places);
    for (auto first = places.begin(); first != places.end(); ++first) {
      const auto second = std::find(first + 1, places.end(), *first);
      require(second == places.end(), "nccl",
              "ranks {} and {} are on the same GPU, and each process needs a GPU of its own; start one process for "
              "each GPU, or check CUDA_VISIBLE_DEVICES",
              first - places.begin(), second - places.begin());
    }
  }

  static cudaStream_t compute_stream() { return cuda::detail::Stream::instance().handle(); }

  static void check(ncclResult_t status, const char* call) {
    if (status == ncclSuccess) return;
    throw DeviceError("nccl",
                      fmt::format("{} failed: {}; NCCL_DEBUG=WARN shows more", call, ncclGetErrorString(status)));
  }

  ncclComm_t communicator() const {
    if (communicator_ == nullptr) throw DeviceError("nccl", "the communicator was aborted after an earlier error");
    return communicator_;
  }

  /// Ends NCCL's pending kernels, which would block every later wait for the GPU.
  [[noreturn]] void abort_with(const std::string& problem) {
    ncclCommAbort(std::exchange(communicator_, nullptr));
    throw DeviceError("nccl", problem + "; another rank may have died or hung, and NCCL_DEBUG=WARN shows more");
  }

  /// Later work on `waiter` starts after all that `other` has now.
  void wait_on(cudaStream_t waiter, cudaStream_t other) const {
    cuda::detail::check(cudaEventRecord(event_, other), "cudaEventRecord");
    cuda::detail::check(cudaStreamWaitEvent(waiter, event_, 0), "cudaStreamWaitEvent");
  }

  std::chrono::duration<double> timeout_{nccl_timeout()};
  ncclComm_t communicator_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

}  // namespace gradus::detail

#endif
