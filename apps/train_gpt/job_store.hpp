#pragma once

// train_gpt's run folder. Beside checkpoints and metrics it holds config.toml and the model, and a new run replaces
// an old one only once it is whole.

#include <functional>

#include "gradus/train/store.hpp"
#include "gradus/train/tensorboard.hpp"
#include "train_gpt/job.hpp"

namespace gradus::apps {

class JobStore final : public train::RunStore {
 public:
  using SaveModel = std::function<void(const train::RunFolder&, Index step)>;

  /// `on_load` tells the model that its weights are those of a finished one.
  JobStore(Job& job, SaveModel save_model, std::function<void()> on_load)
      : RunStore(job.folder.path()), job_(job), save_model_(std::move(save_model)), on_load_(std::move(on_load)) {}

  void identify(const std::function<io::Metadata()>& /*identity*/) override {
  }  // The job compares its own settings.
  std::optional<train::SessionState> resume(train::Processes& processes, const LoadTensors& load) override;
  void save(const train::SessionState& state, const SaveTensors& save_tensors) override;
  void log(Index step, const Metrics& values) override;

 private:
  Job& job_;
  SaveModel save_model_;
  std::function<void()> on_load_;
  std::optional<train::EventLog> events_;
};

}  // namespace gradus::apps
