#pragma once

// The peak FLOP/s of the device, where it is known.

#include <cmath>
#include <string_view>
#include <utility>

#include "common/instances/models.hpp"

namespace gradus::apps {

/// NaN unless it is a GPU in this table, in bf16. The figures are NVIDIA's, for dense products summed in float.
template <Floating T, Device D>
double peak_flops() {
#ifdef GRADUS_HAS_CUDA
  if constexpr (!D::kIsHost && std::same_as<T, bf16>) {
    constexpr std::pair<std::string_view, double> kTeraflops[] = {
        {"H100 PCIe", 756}, {"H100 NVL", 835}, {"H200 NVL", 835}, {"H100", 989},
        {"H200", 989},      {"A100", 312},     {"L40S", 362},     {"RTX 4090", 165}};
    int device = 0;
    cudaDeviceProp properties{};
    if (cudaGetDevice(&device) != cudaSuccess || cudaGetDeviceProperties(&properties, device) != cudaSuccess)
      return NAN;
    for (const auto& [name, teraflops] : kTeraflops) {
      if (std::string_view(properties.name).find(name) != std::string_view::npos) return teraflops * 1e12;
    }
  }
#endif
  return NAN;
}

}  // namespace gradus::apps
