#pragma once

// Captures and replaces a model's intermediate activations by name, as PyTorch's forward hooks do.

#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "gradus/nn/tap.hpp"

namespace gradus::nn {

/// Captures or replaces a model's named activations, such as "layers.0.self_attn.weights". In a pattern, `*` stands
/// for any text. P is the type of the model's parameters, so a bf16 model's activations appear as float.
template <std::floating_point P = float, Device D = Cpu>
class Activations {
 public:
  using Value = Tensor<P, D>;

  /// Keeps the matching activations of each run. After a backward pass they have their gradients.
  Activations& capture(std::string pattern) { return add({std::move(pattern), nullptr}); }

  /// The model continues with `change(activation)`, which must have the same shape. Gradients flow through it, and
  /// a capture holds the changed value.
  Activations& replace(std::string pattern, std::function<Value(const Value&)> change) {
    require(change != nullptr, "activations", "the replacement for '{}' must not be empty", pattern);
    return add({std::move(pattern), std::move(change)});
  }

  /// Returns `passes()`, which calls a model on this thread. A pattern that matched nothing is an error.
  template <std::invocable Passes>
  auto run(Passes passes) {
    captured_.clear();
    const Listener listener(*this);
    if constexpr (std::is_void_v<std::invoke_result_t<Passes>>) {
      passes();
      listener.require_all_matched();
    } else {
      auto result = passes();
      listener.require_all_matched();
      return result;
    }
  }

  /// The activation from the latest forward pass that computed it.
  const Value& operator[](std::string_view name) const {
    const auto found = std::ranges::find(captured_, name, &Captured::name);
    if (found == captured_.end()) fail("activations", "'{}' was not captured; got {}", name, join_names(names()));
    return found->value;
  }

  bool contains(std::string_view name) const { return std::ranges::count(captured_, name, &Captured::name) > 0; }

  /// What the latest run captured, in the order of computation.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Captured& entry : captured_) all.push_back(entry.name);
    return all;
  }

 private:
  struct Rule {
    std::string pattern;
    std::function<Value(const Value&)> change;  // Null to capture

    bool matches(const std::string& name) const { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; }
  };

  struct Captured {
    std::string name;
    Value value;
  };

  class Listener final : public detail::Taps<P, D> {
   public:
    explicit Listener(Activations& owner) : owner_(owner) {}

    bool wants(std::string_view name) const override {
      const std::string path = path_of(name);
      if (std::ranges::count(seen_names_, path) == 0) seen_names_.push_back(path);
      return std::ranges::any_of(owner_.rules_, [&](const Rule& rule) { return rule.matches(path); });
    }

    Value visit(std::string_view name, const Value& value) override { return owner_.apply(path_of(name), value); }

    Value attend(const Value& q, const Value& k, const Value& v, const AttentionOptions<P, D>& options) override {
      return composed::mix_values(visit("weights", composed::attention_weights(q, k, options)), v, options);
    }

    void require_all_matched() const {
      for (const Rule& rule : owner_.rules_) {
        if (std::ranges::any_of(seen_names_, [&](const std::string& name) { return rule.matches(name); })) continue;
        fail("activations", "no activation matches '{}'; the model offered {}", rule.pattern,
             join_names(seen_names_));
      }
    }

   private:
    std::string path_of(std::string_view name) const {
      return this->module + (this->module.empty() ? "" : ".") + std::string(name);
    }

    Activations& owner_;
    mutable std::vector<std::string> seen_names_;
  };

  static std::string join_names(const std::vector<std::string>& names) {
    constexpr std::size_t kMaxShown = 12;
    std::string text = names.empty() ? "none" : names.front();
    for (std::size_t i = 1; i < std::min(names.size(), kMaxShown); ++i) text += ", " + names[i];
    return names.size() > kMaxShown ? text + fmt::format(" and {} more", names.size() - kMaxShown) : text;
  }

  Activations& add(Rule rule) {
    rules_.push_back(std::move(rule));
    return *this;
  }

  Value apply(const std::string& name, Value value) {
    const detail::Unobserved unobserved;
    bool captures = false;
    for (const Rule& rule : rules_) {
      if (!rule.matches(name)) continue;
      captures = captures || !rule.change;
      if (!rule.change) continue;
      const Value changed = rule.change(value);
      require(changed.shape() == value.shape(), "activations", "the replacement for {} must be {}; got {}", name,
              value.shape(), changed.shape());
      value = changed;
    }
    if (!captures) return value;
    if (value.needs_grad()) value.retain_grad();
    std::erase_if(captured_, [&](const Captured& entry) { return entry.name == name; });
    captured_.push_back({name, value});
    return value;
  }

  std::vector<Rule> rules_;
  std::vector<Captured> captured_;
};

}  // namespace gradus::nn
