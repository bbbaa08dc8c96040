#pragma once

// A checkpoint is one safetensors file: the model's state under "model.", the optimiser's under "optimizer.", and
// the caller's notes as metadata.

#include <string>

#include "gradus/io/safetensors.hpp"
#include "gradus/nn/module.hpp"
#include "gradus/optim/optimizer.hpp"

namespace gradus {

namespace detail {

inline constexpr const char* kCheckpointKey = "gradus.checkpoint_format";
inline constexpr const char* kCheckpointFormat = "1";

template <std::floating_point P, Device D>
nn::State<P, D> training_state(const nn::ModuleOf<P, D>& model, const optim::Optimizer<P, D>& optimizer) {
  nn::State<P, D> all;
  for (const auto& entry : model.state()) all.push_back({"model." + entry.name, entry.value});
  for (const auto& entry : optimizer.state()) all.push_back({"optimizer." + entry.name, entry.value});
  return all;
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
  notes[detail::kCheckpointKey] = detail::kCheckpointFormat;
  io::SafetensorsWriter writer;
  writer.add(detail::training_state(model, optimizer));
  writer.save(path, std::move(notes));
}

/// A checkpoint that was found whole.
class Checkpoint {
 public:
  explicit Checkpoint(const io::Path& path) : file_(path) {
    file_.verify_checksum();
    if (note(detail::kCheckpointKey) == detail::kCheckpointFormat) return;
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

  template <std::floating_point P, Device D>
  void restore(const nn::ModuleOf<P, D>& model, const optim::Optimizer<P, D>& optimizer) const {
    io::load_state(file_, detail::training_state(model, optimizer));
  }

 private:
  io::Safetensors file_;
};

}  // namespace train

}  // namespace gradus
