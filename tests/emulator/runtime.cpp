// The calls of the CUDA runtime that the backend makes. Work is done as late as the documentation allows, so that a
// missing wait shows. The first stream computes; a later one holds its work until the first waits for it.

#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "emulator/machine.hpp"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  bool is_beside = false;
  std::int64_t has_waited_for = 0;
  Work held{};
};
struct CUevent_st {
  std::int64_t work_before = 0;
  Work held{};
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  std::shared_ptr<const Work> work;
};

namespace gradus::emulator {

namespace {

struct Machine {
  std::deque<std::function<void()>> queue;
  std::int64_t enqueued = 0, finished = 0;
  int device = 0;
  std::optional<Work> capture;
  bool capture_is_spoilt = false, has_stream = false;
  cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
  std::string fault;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

cudaError_t health() {
  if (!settings().has_driver) return cudaErrorInsufficientDriver;
  return machine().fault.empty() ? cudaSuccess : cudaErrorLaunchFailure;
}

cudaError_t spoil_capture() {
  machine().capture_is_spoilt = true;
  return cudaErrorStreamCaptureUnsupported;
}

cudaError_t run_until(std::int64_t count) {
  Machine& gpu = machine();
  if (gpu.finished >= count) return health();
  open_memory(true);
  for (; gpu.finished < count; ++gpu.finished, gpu.queue.pop_front()) {
    if (gpu.fault.empty()) gpu.queue.front()();
  }
  check_guard_zones();
  open_memory(false);
  return health();
}

cudaError_t wait_until(std::int64_t count) {
  if (machine().capture) return spoil_capture();
  ++counts().waits;
  return run_until(count);
}

std::int64_t from_environment(const std::string& key, std::int64_t usual) {
  const char* text = std::getenv("GRADUS_EMULATE");  // NOLINT(concurrency-mt-unsafe)
  const char* found = text == nullptr ? nullptr : std::strstr(text, (key + "=").c_str());
  return found == nullptr ? usual : std::strtoll(found + key.size() + 1, nullptr, 10);
}

}  // namespace

Settings& settings() {
  static Settings current{
      .architecture = static_cast<int>(from_environment("architecture", Settings{}.architecture)),
      .gpus = static_cast<int>(from_environment("gpus", 1)),
      .has_driver = from_environment("driver", 1) != 0,
      .runs_backwards = from_environment("backwards", 0) != 0,
      .memory_bytes = from_environment("memory", Settings{}.memory_bytes)};
  return current;
}

Counts& counts() {
  static Counts current;
  return current;
}

const std::string& fault() { return machine().fault; }
std::string take_fault() { return std::exchange(machine().fault, {}); }

void report_fault(const std::string& description) {
  if (machine().fault.empty()) machine().fault = description;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  Machine& gpu = machine();
  if (!settings().does_work) return health();
  if (stream != nullptr && stream->is_beside) {
    if (stream->has_waited_for < gpu.enqueued) report_fault("a second stream may run before its input is written");
    stream->held.push_back(std::move(work));
    return health();
  }
  if (gpu.capture) {
    gpu.capture->push_back(std::move(work));
    return gpu.capture_is_spoilt ? cudaErrorStreamCaptureInvalidated : health();
  }
  gpu.queue.push_back(std::move(work));
  ++gpu.enqueued;
  return health();
}

}  // namespace gradus::emulator

using namespace gradus::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return health(); }

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorLaunchFailure) return "cudaErrorLaunchFailure";
  return error == cudaErrorStreamCaptureUnsupported ? "cudaErrorStreamCaptureUnsupported" : "another cudaError";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? fault().c_str() : "the emulator refused the call";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = settings().has_driver ? settings().gpus : 0;
  return health();
}

cudaError_t cudaGetDevice(int* device) {
  *device = machine().device;
  return health();
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  static_cast<void>(std::snprintf(text, static_cast<std::size_t>(size), "0000:%02x:00.0", device));
  return health();
}

cudaError_t cudaSetDevice(int device) {
  if (device >= settings().gpus) return cudaErrorInvalidDevice;
  if (machine().has_stream) report_fault("the GPU was changed after its stream was made");
  machine().device = device;
  return health();
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int /*device*/) {
  if (name == cudaDevAttrMaxSharedMemoryPerMultiprocessor) {
    *value = shared_bytes_in_sm();
    return health();
  }
  if (name != cudaDevAttrComputeCapabilityMajor && name != cudaDevAttrComputeCapabilityMinor)
    return cudaErrorInvalidValue;
  *value = name == cudaDevAttrComputeCapabilityMajor ? settings().architecture / 10 : settings().architecture % 10;
  return health();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::string_view("Emulated H100 80GB HBM3").copy(properties->name, sizeof properties->name - 1);
  return health();
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = static_cast<std::size_t>(settings().memory_bytes);
  *free = *total - static_cast<std::size_t>(allocated_bytes());
  return health();
}

cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  if (machine().capture && machine().thread_mode != cudaStreamCaptureModeRelaxed) return spoil_capture();
  ++counts().allocations;
  *block = allocate_memory(bytes);
  return *block == nullptr ? cudaErrorMemoryAllocation : health();
}

cudaError_t cudaFree(void* block) {
  const cudaError_t status = wait_until(machine().enqueued);
  return status != cudaSuccess || free_memory(block) ? status : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void** block, std::size_t bytes, unsigned /*flags*/) {
  if (machine().capture) return spoil_capture();
  *block = std::malloc(bytes);
  return health();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{.is_beside = std::exchange(machine().has_stream, true)};
  return health();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return health();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  stream->has_waited_for = event->work_before;
  for (auto& work : std::exchange(event->held, {})) enqueue(stream, std::move(work));
  return health();
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return wait_until(machine().enqueued); }
cudaError_t cudaDeviceSynchronize() { return wait_until(machine().enqueued); }

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool uploads = kind == cudaMemcpyHostToDevice;
  if (is_device_pointer(target) != uploads || is_device_pointer(source) == uploads) return cudaErrorInvalidValue;
  return enqueue(stream, [=] {
    if (!is_device_range(uploads ? target : source, bytes))
      return report_fault("a copy reaches outside its tensor");
    std::memcpy(target, source, bytes);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return health();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {machine().enqueued, std::exchange(stream->held, {})};
  return health();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return health();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return event->work_before <= machine().finished && !machine().capture ? health() : wait_until(event->work_before);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, machine().thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream == nullptr || machine().capture) return cudaErrorIllegalState;
  ++counts().captures;
  machine().capture.emplace();
  return health();
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  std::optional<Work> work = std::exchange(machine().capture, {});
  if (!work) return cudaErrorIllegalState;
  *graph = std::exchange(machine().capture_is_spoilt, false) ? nullptr : new CUgraph_st{std::move(*work)};
  return *graph == nullptr ? cudaErrorStreamCaptureInvalidated : health();
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{std::make_shared<const Work>(graph->work)};
  return health();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++counts().graph_launches;
  return enqueue(stream, [work = executable->work] {
    for (const auto& node : *work) {
      if (fault().empty()) node();
    }
  });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
