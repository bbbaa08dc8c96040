#pragma once

// A checkpoint is one safetensors file: the model's state under "model.", the optimiser's under "optimizer.", and
// the caller's notes as metadata. Format 2 is format 1 without the frozen parameters, and with their checksum.

#include <string>

#include "gradus/io/safetensors.hpp"
#include "gradus/nn/module.hpp"
#include "gradus/train/checkpoint_migration.hpp"
#include "gradus/train/parallel/shards.hpp"

namespace gradus {

namespace detail {

inline constexpr const char* kCheckpointKey = "gradus.checkpoint_format";
inline constexpr const char* kFrozenKey = "gradus.frozen";

template <std::floating_point P, Device D>
nn::State<P, D> training_state(const nn::ModuleOf<P, D>& model, const nn::State<P, D>& of_optimizer = {}) {
  nn::State<P, D> all;
  const auto parameters = model.parameters();
  const auto state = model.state();  // The parameters come first.
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (i >= parameters.size() || !parameters[i].is_frozen)
      all.push_back({"model." + state[i].name, state[i].value});
  }
  for (const auto& entry : of_optimizer) all.push_back({"optimizer." + entry.name, entry.value});
  return all;
}

/// Empty if no parameter is frozen.
template <std::floating_point P, Device D>
std::string frozen_checksum(const nn::ModuleOf<P, D>& model) {
  std::optional<Checksum> sum;
  for (const auto& parameter : model.parameters()) {
    if (!parameter.is_frozen) continue;
    const auto host = dense(to_device<Cpu>(parameter.value.detach()));
    (sum ? *sum : sum.emplace()).add({reinterpret_cast<const char*>(host.data()), host.span().size_bytes()});
  }
  return sum ? sum->to_string() : "";
}

/// `gathered` is the state of a sharded optimiser.
template <std::floating_point P, Device D>
void write_checkpoint(const io::Path& path, const nn::ModuleOf<P, D>& model, const nn::State<P, D>& of_optimizer,
                      nn::State<P, Cpu> gathered, io::Metadata notes) {
  const std::string frozen = frozen_checksum(model);
  notes[kCheckpointKey] = frozen.empty() ? "1" : "2";
  if (!frozen.empty()) notes[kFrozenKey] = frozen;
  io::SafetensorsWriter writer;
  writer.add(training_state(model, of_optimizer));
  for (auto& entry : gathered) entry.name.insert(0, "optimizer.");
  writer.add(gathered);
  writer.save(path, std::move(notes));
}

}  // namespace detail

namespace train {

/// A whole checkpoint that this release cannot read.
class UnknownFormat : public Error {
 public:
  using Error::Error;
};

template <std::floating_point P, Device D>
void save_checkpoint(const io::Path& path, const nn::ModuleOf<P, D>& model, const optim::Optimizer<P, D>& optimizer,
                     io::Metadata notes = {}) {
  detail::write_checkpoint(path, model, optimizer.state(), {}, std::move(notes));
}

/// A checkpoint that was found whole.
class Checkpoint {
 public:
  explicit Checkpoint(const io::Path& path) : file_(path) {
    file_.verify_checksum();
    if (note(detail::kCheckpointKey) == "1" || note(detail::kCheckpointKey) == "2") return;
    throw UnknownFormat("read", fmt::format("{}: a newer Gradus wrote this checkpoint; upgrade", path.string()));
  }

  const io::Path& path() const { return file_.path(); }

  bool has_note(const std::string& key) const { return file_.metadata().contains(key); }

  std::string note(const std::string& key) const&& { return note(key); }
  const std::string& note(const std::string& key) const& {
    const auto found = file_.metadata().find(key);
    if (found == file_.metadata().end()) detail::reject_file(path(), "the checkpoint has no note called '{}'", key);
    return found->second;
  }

  /// Whether the model's frozen parameters, which a checkpoint leaves out, are those that it was trained with.
  template <std::floating_point P, Device D>
  bool fits_frozen_weights(const nn::ModuleOf<P, D>& model) const {
    return detail::frozen_checksum(model) == (has_note(detail::kFrozenKey) ? note(detail::kFrozenKey) : "");
  }

  template <std::floating_point P, Device D>
  void restore(const nn::ModuleOf<P, D>& model, const optim::Optimizer<P, D>& optimizer) const {
    require_frozen_weights(model);
    auto state = detail::training_state(model, optimizer.state());
    for (auto& entry : state) entry.name = stored_name(model, entry.name);
    io::load_state(file_, state);
  }

  template <std::floating_point P, Device D>
  void restore(const nn::ModuleOf<P, D>& model, const detail::Shards<P, D>& shards) const {
    require_frozen_weights(model);
    const auto of_model = detail::training_state(model);
    if (of_model.size() + shards.entry_count() != file_.names().size())
      detail::reject_file(path(), "its tensors are not those of this model and optimiser");
    for (const auto& entry : of_model)
      std::visit([&](const auto& tensor) { file_.read_into(stored_name(model, entry.name), tensor); }, entry.value);
    shards.restore([&](const std::string& name, const auto& tensor) {
      file_.read_into(stored_name(model, "optimizer." + name), tensor);
    });
  }

 private:
  template <std::floating_point P, Device D>
  std::string stored_name(const nn::ModuleOf<P, D>& model, const std::string& name) const {
    if (file_.contains(name)) return name;
    const std::size_t start = name.find('.') + 1;  // After "model." or "optimizer."
    return name.substr(0, start) +
           detail::name_in_first_release(detail::ModuleInternals::members(model), name.substr(start));
  }

  template <std::floating_point P, Device D>
  void require_frozen_weights(const nn::ModuleOf<P, D>& model) const {
    if (!fits_frozen_weights(model))
      detail::reject_file(path(), "the model's frozen weights are not those that this checkpoint was trained with");
  }

  io::Safetensors file_;
};

}  // namespace train

}  // namespace gradus
