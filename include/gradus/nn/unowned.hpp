#pragma once

// Finds the trainable tensors that a loss reads and a module does not hold, as when a layer was left out of `add`.

#include <string>
#include <vector>

#include "gradus/nn/module.hpp"

namespace gradus::detail {

inline constexpr const char* kUnownedAdvice = "give its layer to add(...), or the tensor to add_parameter";

struct UnownedLeaf {
  std::string name;
  bool is_parameter;  // Of some module. Any other leaf may be an input.
};

/// Make it before the forward pass. A leaf that the pass itself creates, such as an input to differentiate by, is
/// no parameter.
class OwnedLeaves {
 public:
  template <std::floating_point P, Device D>
  explicit OwnedLeaves(const nn::ModuleOf<P, D>& module) : prefix_(module.path()), since_(++recompute_clock) {
    if (!prefix_.empty()) prefix_ += '.';
    for (const auto& parameter : module.parameters()) owned_.push_back(erased(parameter.value).node);
  }

  /// A parameter whose name lies outside the module's is another module's, and is not listed.
  std::vector<UnownedLeaf> others_below(Node* root) const {
    std::vector<UnownedLeaf> found;
    if (root == nullptr) return found;
    std::vector<const Node*> seen = owned_;
    for (const auto& node : reverse_topological_order({std::shared_ptr<Node>(), root})) {
      for_each_dependency(*node, [&](const std::shared_ptr<Node>& input) {
        if (!input->is_leaf() || input->is_frozen || input->created_at >= since_) return;
        if (std::find(seen.begin(), seen.end(), input.get()) != seen.end()) return;
        seen.push_back(input.get());
        if (!input->name) found.push_back({fmt::format("a tensor that {} reads", node->op), false});
        if (input->name && input->name->starts_with(prefix_)) found.push_back({*input->name, true});
      });
    }
    return found;
  }

  /// Throws if there is one. Only the first call looks.
  void check_once(Node* root) {
    if (std::exchange(has_checked_, true)) return;
    const std::vector<UnownedLeaf> others = others_below(root);
    if (others.empty()) return;
    fail("train",
         "the loss depends on {}, which needs a gradient, but the model does not own it; {}. If it must not train, "
         "freeze or detach it",
         others.front().name, kUnownedAdvice);
  }

 private:
  std::string prefix_;
  std::vector<const Node*> owned_;
  Index since_;
  bool has_checked_ = false;
};

}  // namespace gradus::detail
