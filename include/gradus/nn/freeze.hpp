#pragma once

// Keeps some of a module's parameters out of training.

#include <fnmatch.h>

#include <string>

#include "gradus/nn/module.hpp"

namespace gradus::nn {

/// Freezes the parameters whose name matches a shell pattern, or ends or lies below a part that does: "*",
/// "embed_tokens", "layers.[0-3]", "mlp". Returns how many matched. Call it before making an optimiser.
template <std::floating_point P, Device D>
Index freeze(const ModuleOf<P, D>& module, const std::string& pattern) {
  const std::string between_dots = "*." + pattern + ".*";
  std::vector<Tensor<P, D>> chosen;
  detail::ModuleInternals::visit(module, [&](auto& members, const std::string& prefix) {
    for (const auto& parameter : members.parameters) {
      const std::string name = "." + prefix + parameter.name + ".";
      if (fnmatch(between_dots.c_str(), name.c_str(), 0) == 0) chosen.push_back(parameter.value);
    }
  });
  // A shared parameter is frozen under all its names.
  detail::ModuleInternals::visit(module, [&](auto& members, const std::string& /*prefix*/) {
    for (auto& parameter : members.parameters) {
      if (std::none_of(chosen.begin(), chosen.end(), [&](const auto& value) { return value.is(parameter.value); }))
        continue;
      parameter.is_frozen = true;
      parameter.value.requires_grad(false);
    }
  });
  return std::ssize(chosen);
}

}  // namespace gradus::nn
