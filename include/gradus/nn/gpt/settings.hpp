#pragma once

// What a Gpt holds beside its layers.

#include <memory>
#include <optional>

#include "gradus/nn/gpt/config.hpp"

namespace gradus::io {
struct ModelSource;
}

namespace gradus::nn {

/// Copies share them, as they share the weights.
class GptSettings {
 public:
  explicit GptSettings(const GptConfig& resolved) : shared_(std::make_shared<Shared>(Shared{resolved})) {}

  const GptConfig& config() const& { return shared_->config; }
  GptConfig config() const&& { return shared_->config; }  // A reference into a temporary would dangle.
  Index context() const { return shared_->config.context; }

  /// Activation checkpointing: keeps only each block's input, and reruns the block in backward. It saves most of
  /// the memory, for a third more compute.
  void set_recompute(bool enabled) const { shared_->recomputes = enabled; }
  bool recomputes() const { return shared_->recomputes; }

  /// Has `loss` start a new document at each occurrence of this token, unless it is given `document_ids`.
  void set_document_separator(std::optional<Index> id) const {
    require(!id || (*id >= 0 && *id < config().vocab), "gpt", "the separator must be in [0, {}); got {}",
            config().vocab, id.value_or(0));
    shared_->separator = id;
  }
  std::optional<Index> document_separator() const { return shared_->separator; }

  /// The folder that the weights came from, whose tokenizer and templates `io::save_model` keeps; or null.
  std::shared_ptr<const io::ModelSource>& source() const { return shared_->source; }

 private:
  struct Shared {
    GptConfig config;
    bool recomputes = false;
    std::optional<Index> separator{};
    std::shared_ptr<const io::ModelSource> source{};
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace gradus::nn
