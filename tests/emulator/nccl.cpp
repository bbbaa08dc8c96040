// The calls of NCCL that we make. An all-reduce goes through MPI, when the emulated GPU reaches it.
//
// With GRADUS_EMULATE=lost_rank=dead or lost_rank=hung, the last rank stops at its third all-reduce, and that of
// the other ranks never ends. As in NCCL, only the dead one's closed connections give an asynchronous error.

#include <nccl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "emulator/machine.hpp"
#include "gradus/train/mpi.hpp"

struct ncclComm {
  gradus::train::MpiProcesses processes;
  int all_reduces = 0;
};

using namespace gradus::emulator;

namespace {

bool emulates(const char* setting) {
  const char* text = std::getenv("GRADUS_EMULATE");
  return text != nullptr && std::strstr(text, setting) != nullptr;
}

bool is_stream_stuck = false;
int queries_since_all_reduce = 0;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

/// Only a wait for NCCL polls. The first query finds the work unfinished, so that the caller has to loop.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (queries_since_all_reduce++ == 0 || is_stream_stuck) return cudaErrorNotReady;
  return cudaStreamSynchronize(stream);
}

const char* ncclGetErrorString(ncclResult_t status) {
  if (status == ncclRemoteError) return "a remote process exited";
  return status == ncclInvalidUsage ? "invalid usage" : "the emulator refused the call";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memset(id->internal, 'n', sizeof id->internal);
  return ncclSuccess;
}

/// NCCL does not support two processes on one GPU.
ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int count, ncclUniqueId id, int rank) {
  gradus::train::Processes& processes = (*communicator = new ncclComm)->processes;
  if (count != processes.count || rank != processes.rank || id.internal[sizeof id.internal - 1] != 'n')
    return ncclInvalidArgument;
  int device = 0;
  cudaGetDevice(&device);
  std::vector<double> users(static_cast<std::size_t>(settings().gpus));
  users.at(static_cast<std::size_t>(device)) = 1;
  return std::ranges::max(processes.sum(users)) > 1 ? ncclInvalidUsage : ncclSuccess;
}

/// The error comes while the host waits, and not at once.
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  if (communicator == nullptr) return ncclInvalidArgument;
  const bool has_noticed = is_stream_stuck && queries_since_all_reduce > 3 && emulates("lost_rank=dead");
  *status = has_noticed ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  while (is_stream_stuck) pause();
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  is_stream_stuck = false;
  return ncclCommDestroy(communicator);
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclFloat || op != ncclSum || source != target || !is_device_pointer(target))
    return ncclInvalidArgument;
  queries_since_all_reduce = 0;
  const bool has_lost_rank = ++communicator->all_reduces >= 3 && emulates("lost_rank=");
  if (has_lost_rank) is_stream_stuck = true;
  while (has_lost_rank && communicator->processes.rank == communicator->processes.count - 1) pause();

  const cudaError_t status = enqueue(stream, [=] {
    if (is_stream_stuck) return report_fault("the host waits for an all-reduce that never ends");
    if (has_lost_rank) return;  // It was aborted.
    if (!is_device_range(target, count * sizeof(float))) return report_fault("a sum reaches outside its tensor");
    auto* const values = static_cast<float*>(target);
    std::vector<float> sums(values, values + count);
    communicator->processes.start_sum(sums);
    communicator->processes.finish_sums();
    std::ranges::copy(sums, values);
  });
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclBroadcast(const void* source, void* target, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclFloat || source != target || !is_device_pointer(target)) return ncclInvalidArgument;
  const cudaError_t status = enqueue(stream, [=] {
    if (!is_device_range(target, count * sizeof(float)))
      return report_fault("a broadcast reaches outside its tensor");
    auto* const values = static_cast<float*>(target);
    std::vector<float> copy(values, values + count);
    communicator->processes.start_broadcast(copy, root);
    communicator->processes.finish_sums();
    std::ranges::copy(copy, values);
  });
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
