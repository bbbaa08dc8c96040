// The calls of NCCL that we make. The sums go through MPI, when the emulated GPU reaches them.

#include <nccl.h>

#include <cstring>

#include "emulator/machine.hpp"
#include "gradus/train/mpi.hpp"

struct ncclComm {
  gradus::train::MpiProcesses processes;
};

using namespace gradus::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclInvalidUsage ? "invalid usage" : "the emulator refused the call";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memset(id->internal, 'n', sizeof id->internal);
  return ncclSuccess;
}

/// NCCL does not support two processes on one GPU.
ncclResult_t ncclCommInitRank(ncclComm_t* group, int count, ncclUniqueId id, int rank) {
  gradus::train::Processes& processes = (*group = new ncclComm)->processes;
  if (count != processes.count || rank != processes.rank || id.internal[sizeof id.internal - 1] != 'n')
    return ncclInvalidArgument;
  int device = 0;
  cudaGetDevice(&device);
  std::vector<double> users(static_cast<std::size_t>(settings().gpus));
  users.at(static_cast<std::size_t>(device)) = 1;
  return std::ranges::max(processes.sum(users)) > 1 ? ncclInvalidUsage : ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t group) {
  delete group;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t group, cudaStream_t stream) {
  if (type != ncclFloat || op != ncclSum || source != target || !is_device_pointer(target))
    return ncclInvalidArgument;
  const cudaError_t status = enqueue(stream, [=] {
    if (!is_device_range(target, count * sizeof(float))) return report_fault("a sum reaches outside its tensor");
    auto* const values = static_cast<float*>(target);
    std::vector<float> sums(values, values + count);
    group->processes.start_sum(sums);
    group->processes.finish_sums();
    std::ranges::copy(sums, values);
  });
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
