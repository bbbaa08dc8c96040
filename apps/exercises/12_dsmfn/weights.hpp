#pragma once

#include "exercises/12_dsmfn/task.hpp"

namespace gradus::course {

/// The library's DSMFN with the mask of equation 1.
inline constexpr const char* kRealDsmfn =
    "dsmfn:mask=real:score_lr=0.01:router_stats=input:router_gain=1:router_lr=0";

/// Views of that layer's parameters, through which their gradients flow.
inline DsmfnWeights weights_of(const nn::Module<float>& layer) {
  const auto matrix = [&](const std::string& name) { return layer.parameter(name + ".weight").transpose(); };
  return {matrix("gate_proj"),  matrix("up_proj"),
          matrix("down_proj"),  layer.parameter("mask_scores"),
          matrix("router_in"),  layer.parameter("router_in.bias"),
          matrix("router_out"), layer.parameter("router_out.bias")};
}

}  // namespace gradus::course
