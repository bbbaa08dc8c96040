#pragma once

// The base class of layers and models, like torch.nn.Module.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gradus/nn/init.hpp"
#include "gradus/nn/parameter.hpp"
#include "gradus/nn/scalars.hpp"
#include "gradus/nn/train_flag.hpp"

namespace gradus::detail {
struct ModuleInternals;
template <std::floating_point P, Device D>
class LayerHooks;
}  // namespace gradus::detail

namespace gradus::nn {

/// Holds named parameters, buffers and submodules. Like a tensor it is a handle: copies are the same module.
/// P is the type of the parameters, so float and bf16 layers can be nested in one another.
template <std::floating_point P, Device D>
class ModuleOf {
 public:
  using parameter_type = P;
  using device_type = D;

  ModuleOf() = default;
  explicit ModuleOf(const Init& init) {
    members_->path = init.names();
    members_->has_init = true;
  }

  /// The name from its Init, or from the Init of its parts.
  std::string name() const { return members_->path.empty() ? "" : members_->path.back(); }
  /// The same with the names above it, as "layers.0.mlp".
  std::string path() const { return detail::dotted(members_->path); }

  /// With dotted names, such as "layers.0.mlp.up_proj.weight". A shared one appears once, under its first name.
  Parameters<P, D> parameters() const {
    Parameters<P, D> all;
    visit(*members_, "", [&](const Members& members, const std::string& prefix) {
      for (const auto& parameter : members.parameters) {
        if (std::any_of(all.begin(), all.end(), [&](const auto& seen) { return seen.value.is(parameter.value); }))
          continue;
        all.push_back(parameter);
        all.back().name.insert(0, prefix);
      }
    });
    return all;
  }

  Tensor<P, D> parameter(std::string_view name) const {
    for (const auto& candidate : parameters()) {
      if (candidate.name == name) return candidate.value;
    }
    fail("parameter", "the module has no parameter called '{}'", name);
  }

  /// Parameters, then buffers. They are the module's own tensors, not copies.
  State<P, D> state() const {
    State<P, D> all;
    for (const auto& entry : parameters()) all.push_back({entry.name, entry.value});
    visit(*members_, "", [&](const Members& members, const std::string& prefix) {
      for (const auto& buffer : members.buffers) all.push_back({prefix + buffer.name, buffer.value});
    });
    return all;
  }

  Index parameter_count() const {
    Index count = 0;
    for (const auto& entry : parameters()) count += entry.value.numel();
    return count;
  }

  void zero_grad() const {
    for (const auto& entry : parameters()) entry.value.zero_grad();
  }

  bool is_training() const { return members_->mode.is_training(); }
  void train(bool enabled = true) const {
    visit(*members_, "", [&](Members& members, const std::string& /*prefix*/) { members.mode.set(enabled); });
  }
  void eval() const { train(false); }

 protected:
  /// Registers a parameter, marks it as needing a gradient, and returns it.
  Tensor<P, D> add_parameter(Parameter<P, D> parameter) {
    reserve_name(parameter.name);
    auto& name = detail::Internals::node(parameter.value.requires_grad())->name;
    if (!name) name = std::make_unique<std::string>(detail::dotted({path(), parameter.name}));
    return members_->parameters.emplace_back(std::move(parameter)).value;
  }

  Tensor<P, D> add_parameter(const std::string& name, const Tensor<P, D>& value) {
    return add_parameter({name, value});
  }

  /// Registers a tensor that is saved and not trained.
  template <Element T>
  Tensor<T, D> add_buffer(const std::string& name, const Tensor<T, D>& value) {
    reserve_name(name);
    members_->buffers.push_back({name, value});
    return value;
  }

  /// Logs a one-element tensor as "layers.0.mlp.NAME", if a trainer or an nn::Scalars is listening.
  template <Floating T>
  void report(std::string_view name, const Tensor<T, D>& value) const {
    if (!is_reporting()) return;
    const detail::Unobserved scope;
    Scalars<P, D>::current()->add(detail::dotted({path(), std::string(name)}), cast<P>(value.detach()));
  }

  /// Ask before you compute something only to report it.
  static bool is_reporting() { return Scalars<P, D>::current() != nullptr; }

  /// Registers submodules, each under its name, or its position if it has none. A part may also be a vector, an
  /// optional or a pointer.
  template <class... Parts>
  void add(const Parts&... parts) {
    (add_each(parts), ...);
  }

  [[gnu::noinline]] void add_as(const std::string& name, const ModuleOf& part) {
    reserve_name(name);
    members_->parts.emplace_back(name, part.members_);
  }

  /// Registers a part whose members count as this module's own, with no name between.
  void merge(const ModuleOf& part) {
    for (const std::string& name : part.members_->names) reserve_name(name);
    members_->parts.emplace_back("", part.members_);
  }

  /// A parameter of this module or of a direct submodule, to change its optimiser settings.
  static Parameter<P, D>& settings_of(const ModuleOf& module, std::string_view name) {
    for (auto& candidate : module.members_->parameters) {
      if (candidate.name == name) return candidate;
    }
    fail("parameter", "the module has no parameter called '{}'", name);
  }

 private:
  template <std::floating_point, Device>
  friend class Inference;
  friend detail::ModuleInternals;

  struct Members {
    Parameters<P, D> parameters;
    State<P, D> buffers;
    std::vector<std::pair<std::string, std::shared_ptr<Members>>> parts;
    std::vector<std::string> names, path;
    bool has_init = false;
    detail::LayerHooks<P, D>* hooks = nullptr;  // Only a Sublayer has them.
    detail::TrainFlag mode;
    std::shared_ptr<Adapter<P, D>> adapter;  // Only a Linear has a place for one.
  };

  template <class Part>
  void add_each(const Part& part) {
    if constexpr (std::derived_from<Part, ModuleOf>) {
      add_one(part);
    } else if constexpr (requires { part.begin(); }) {
      for (const auto& each : part) add_each(each);
    } else {
      static_assert(
          requires { *part; }, "add takes modules of one device; register a tensor with add_parameter");
      if (part) add_each(*part);
    }
  }

  void add_one(const ModuleOf& part) {
    const auto &path = part.members_->path, &names = members_->names;
    if (!members_->has_init && members_->path.empty() && !path.empty())
      members_->path.assign(path.begin(), path.end() - 1);
    const bool is_taken = !part.members_->has_init && std::count(names.begin(), names.end(), part.name()) > 0;
    add_as(path.empty() || is_taken ? std::to_string(members_->parts.size()) : part.name(), part);
  }

  void reserve_name(const std::string& name) {
    auto& names = members_->names;
    require(std::find(names.begin(), names.end(), name) == names.end(), "module",
            "members need distinct names; got '{}' twice", name);
    names.push_back(name);
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the modules nest
  static void visit(Members& members, const std::string& prefix,
                    detail::FunctionRef<Members&, const std::string&> action) {
    action(members, prefix);
    for (const auto& [name, part] : members.parts)
      visit(*part, name.empty() ? prefix : prefix + name + ".", action);
  }

  std::shared_ptr<Members> members_ = std::make_shared<Members>();
};

}  // namespace gradus::nn

namespace gradus {

struct detail::ModuleInternals {
  template <std::floating_point P, Device D>
  static auto& members(const nn::ModuleOf<P, D>& module) {
    return *module.members_;
  }

  /// Calls `action(members, prefix)` for the module and all below it. A prefix is empty or ends with a dot.
  template <std::floating_point P, Device D, class Action>
  static void visit(const nn::ModuleOf<P, D>& module, Action action) {
    nn::ModuleOf<P, D>::visit(*module.members_, "", action);
  }
};

}  // namespace gradus

namespace gradus::nn {

/// The base of a layer that computes in T.
template <Floating T, Device D = Cpu>
using Module = ModuleOf<Wide<T>, D>;

/// Within its scope, puts a module in eval mode and disables gradients on this thread. Threads that share a module
/// may each have one.
template <std::floating_point P, Device D>
class Inference {
 public:
  [[nodiscard]] explicit Inference(const ModuleOf<P, D>& module) : module_(module) { pause(*module_.members_); }
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;
  ~Inference() {
    for (Members* members : paused_) members->mode.resume();
  }

 private:
  using Members = typename ModuleOf<P, D>::Members;

  /// A submodule that is already in eval mode stays so afterwards.
  void pause(Members& members) {  // NOLINT(misc-no-recursion): as deep as the modules nest
    paused_.emplace_back(&members)->mode.pause();
    for (const auto& part : members.parts) pause(*part.second);
  }

  ModuleOf<P, D> module_;
  std::vector<Members*> paused_;
  NoGrad no_grad_;
};

}  // namespace gradus::nn
