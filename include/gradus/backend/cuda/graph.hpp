#pragma once

// Captures work as a CUDA graph, for Replay.

#include <memory>

#include "gradus/backend/cuda/memory.hpp"
#include "gradus/backend/cuda/stream.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus::cuda::detail {

/// Device work that was recorded once, and can be started again with one call. Its arguments are frozen, so it
/// reserves the memory that it uses for as long as it lives.
class Graph {
 public:
  /// Records what `work` launches. Nothing runs yet.
  explicit Graph(FunctionRef<> work) : pool_(allocator()) {
    Stream& stream = Stream::instance();
    require(!stream.is_capturing, "replay", "one recorded step cannot contain another");
    check(cudaStreamBeginCapture(stream.handle(), cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    stream.is_capturing = true;
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    stream.is_capturing = false;
    pool_.close();

    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream.handle(), &graph);
    const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owned(graph, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check(status, "cudaStreamEndCapture");
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

  void launch() const {
    require(!Stream::instance().is_capturing, "replay", "one recorded step cannot contain another");
    check(cudaGraphLaunch(executable_.get(), Stream::instance().handle()), "cudaGraphLaunch");
  }

 private:
  CachingAllocator::Pool pool_;
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> executable_{nullptr, cudaGraphExecDestroy};
};

}  // namespace gradus::cuda::detail
