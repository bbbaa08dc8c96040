#pragma once

// LoRA (Hu et al., 2021): a frozen linear layer learns through a term of low rank, W·x + (alpha / rank)·B·A·x.

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gradus/nn/freeze.hpp"

namespace gradus {
namespace nn {

struct LoraOptions {
  Index rank = 8;
  double alpha = 0;  ///< Twice the rank, if 0
  /// The ends of the layers' names, as "q_proj" or "layers.0.mlp.up_proj". By default, every hidden linear layer.
  std::vector<std::string> targets{};
  /// Whether q_proj, k_proj and v_proj have one A, as they must where they are stored as one layer, in GPT-2.
  bool joins_qkv = false;

  double scale() const { return alpha == 0 ? 2 : alpha / static_cast<double>(rank); }
};

/// Freezes the module, and gives each target the parameters "lora_A.weight" and "lora_B.weight". B starts at zero,
/// so the outputs stay as they were.
template <std::floating_point P, Device D>
void add_lora(const ModuleOf<P, D>& module, const LoraOptions& options, const Init& init) {
  require(options.rank >= 1 && options.rank <= 4096 && options.alpha >= 0, "lora",
          "the rank must be in [1, 4096], and alpha not negative; got {} and {}", options.rank, options.alpha);
  std::set<std::string> chosen, kinds, unmatched(options.targets.begin(), options.targets.end());
  detail::ModuleInternals::visit(module, [&](auto& members, const std::string& prefix) {
    if (!members.adapter) return;
    require(!members.adapter->a.defined(), "lora", "the module has an adapter already");
    const std::string name = "." + prefix.substr(0, prefix.size() - 1);
    kinds.insert(name.substr(name.rfind('.') + 1));
    if (options.targets.empty() && members.parameters.front().role == Role::kMatrix) chosen.insert(prefix);
    for (const std::string& target : options.targets) {
      if (!name.ends_with("." + target)) continue;
      chosen.insert(prefix);
      unmatched.erase(target);
    }
  });
  std::string known;
  for (const std::string& kind : kinds) known.append(known.empty() ? "" : ", ").append(kind);
  require(unmatched.empty() && !chosen.empty(), "lora", "there is no linear layer called '{}'; the model has: {}",
          unmatched.empty() ? "" : *unmatched.begin(), known);

  freeze(module, "*");
  std::map<std::string, Tensor<P, D>> all_a;
  detail::ModuleInternals::visit(module, [&](auto& members, const std::string& prefix) {
    if (!chosen.contains(prefix) || members.adapter->a.defined()) return;
    const Shape shape = members.parameters.front().value.shape();
    std::string owner = prefix;
    if (options.joins_qkv && (prefix.ends_with("k_proj.") || prefix.ends_with("v_proj.")))
      owner[owner.size() - 7] = 'q';
    Tensor<P, D>& a = all_a[owner];
    if (!a.defined())
      a = (init / owner)
              .template uniform<P, D>({options.rank, shape[1]}, 1 / std::sqrt(static_cast<double>(shape[1])));
    *members.adapter = {a.requires_grad(), zeros<P, D>({shape[0], options.rank}).requires_grad(), options.scale()};
    members.parameters.emplace_back("lora_A.weight", members.adapter->a);
    members.parameters.emplace_back("lora_B.weight", members.adapter->b);
  });
}

/// Within its scope the module computes without its adapters, as the reference model of DPO and GRPO does. No other
/// thread may use the module meanwhile.
template <std::floating_point P, Device D>
class WithoutAdapters {
 public:
  [[nodiscard]] explicit WithoutAdapters(const ModuleOf<P, D>& module) {
    detail::ModuleInternals::visit(module, [this](auto& members, const std::string& /*prefix*/) {
      if (members.adapter && members.adapter->a.defined())
        removed_.emplace_back(members.adapter, std::exchange(*members.adapter, {}));
    });
  }
  WithoutAdapters(const WithoutAdapters&) = delete;
  WithoutAdapters& operator=(const WithoutAdapters&) = delete;
  ~WithoutAdapters() {
    for (const auto& [place, adapter] : removed_) *place = adapter;
  }

 private:
  std::vector<std::pair<std::shared_ptr<Adapter<P, D>>, Adapter<P, D>>> removed_;
};

}  // namespace nn

namespace detail {

/// By the names of their layers.
template <std::floating_point P, Device D>
std::map<std::string, nn::Adapter<P, D>> adapters_of(const nn::ModuleOf<P, D>& module) {
  std::map<std::string, nn::Adapter<P, D>> all;
  ModuleInternals::visit(module, [&](auto& members, const std::string& prefix) {
    if (members.adapter && members.adapter->a.defined())
      all[prefix.substr(0, prefix.size() - 1)] = *members.adapter;
  });
  return all;
}

}  // namespace detail
}  // namespace gradus
