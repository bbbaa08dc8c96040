// Builds cuDNN's attention graphs. This is the backend's one source file; third_party/cudnn.cmake compiles it.

#include "gradus/backend/cuda/cudnn.hpp"

#include <dlfcn.h>

#include <memory>
#include <stdexcept>
#include <unordered_map>

// Linked in the usual way, the frontend needs the driver's library, and a program would not start without a GPU.
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace gradus::cuda::detail::cudnn {
namespace {

namespace fe = cudnn_frontend;
using GraphTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

void check(fe::error_t status) {
  if (status.is_bad()) throw std::runtime_error("cuDNN: " + status.get_message());
}

template <class Function, class... Args>
void call(const char* name, Args... args) {
  auto* const function = reinterpret_cast<Function*>(dlsym(fe::cudnn_dlhandle, name));
  if (function == nullptr) throw std::runtime_error(std::string("cuDNN lacks ") + name);
  if (const cudnnStatus_t status = function(args...); status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(std::string(name) + " failed with status " + std::to_string(status));
}

/// Never destroyed: by then the driver may be gone.
cudnnHandle_t create_handle(cudaStream_t stream) {
  fe::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_NOW);
  if (fe::cudnn_dlhandle == nullptr) throw std::runtime_error(dlerror());
  cudnnHandle_t handle = nullptr;
  call<decltype(cudnnCreate)>("cudnnCreate", &handle);
  call<decltype(cudnnSetStream)>("cudnnSetStream", handle, stream);
  return handle;
}

std::int64_t uid(std::size_t operand) { return static_cast<std::int64_t>(operand) + 1; }

std::shared_ptr<fe::graph::Graph> make_graph(const Sdpa& sdpa) {
  auto graph = std::make_shared<fe::graph::Graph>();
  graph->set_io_data_type(fe::DataType_t::BFLOAT16)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  const auto describe = [&](const GraphTensor& tensor, Operand operand) {
    const Dims sizes = sdpa.sizes(operand), strides = sdpa.strides[operand];
    tensor->set_uid(uid(operand))
        .set_dim({sizes.begin(), sizes.end()})
        .set_stride({strides.begin(), strides.end()})
        .set_data_type(operand == kStats ? fe::DataType_t::FLOAT : fe::DataType_t::BFLOAT16);
    if (operand >= kSeed) tensor->set_data_type(fe::DataType_t::INT64);
    return tensor;
  };
  const auto input = [&](Operand operand) {
    return graph->tensor(*describe(std::make_shared<fe::graph::Tensor_attributes>(), operand));
  };
  const auto output = [&](const GraphTensor& tensor, Operand operand) {
    describe(tensor, operand)->set_output(true);
  };

  const auto configure = [&](auto& options) {
    options.set_attn_scale(sdpa.scale).set_causal_mask(sdpa.is_causal);
    if (sdpa.window > 0) options.set_diagonal_band_left_bound(static_cast<int>(sdpa.window));
    if (sdpa.has_mask) options.set_bias(input(kMask));
    if (sdpa.dropout == 0) return;
    const GraphTensor seed = input(kSeed);
    options.set_dropout(sdpa.dropout, seed, input(kOffset));
  };

  const GraphTensor q = input(kQ), k = input(kK), v = input(kV);
  if (sdpa.is_backward) {
    fe::graph::SDPA_backward_attributes options;
    configure(options);
    options.set_deterministic_algorithm(sdpa.is_deterministic);
    const auto grads = graph->sdpa_backward(q, k, v, input(kOut), input(kGradOut), input(kStats), options);
    output(grads[0], kGradQ);
    output(grads[1], kGradK);
    output(grads[2], kGradV);
  } else {
    fe::graph::SDPA_attributes options;
    configure(options);
    options.set_generate_stats(true);
    const auto results = graph->sdpa(q, k, v, options);
    output(results[0], kOut);
    output(results[1], kStats);
  }
  return graph;
}

}  // namespace

Plan build_plan(const Sdpa& sdpa, cudaStream_t stream) try {
  static const cudnnHandle_t handle = create_handle(stream);
  const auto graph = make_graph(sdpa);
  // The heuristic's first choice, never the winner of a timing, so that every run gets the same kernel.
  check(graph->build(handle, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
  Plan plan;
  check(graph->get_workspace_size(plan.workspace_bytes));
  plan.execute = [graph, sdpa](const Pointers& pointers, void* workspace) -> std::string {
    try {
      std::unordered_map<std::int64_t, void*> by_uid;
      for (std::size_t operand = 0; operand < kOperands; ++operand) {
        if (sdpa.has(operand)) by_uid[uid(operand)] = pointers[operand];
      }
      check(graph->execute(handle, by_uid, workspace));
      return {};
    } catch (const std::exception& error) {
      return error.what();
    }
  };
  return plan;
} catch (const std::exception& error) {
  return {.error = error.what()};
}

}  // namespace gradus::cuda::detail::cudnn
