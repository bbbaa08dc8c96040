#pragma once

#include <memory>

#include "gradus/io/model_folder.hpp"
#include "gradus/train/checkpoint.hpp"
#include "gradus/train/evaluate.hpp"
#include "gradus/train/memory.hpp"
#include "gradus/train/trainer.hpp"

// What a comparison needs from its models, whatever their element type and device.
namespace gradus::apps {

/// All that decides a run's result.
struct Plan {
  nn::GptConfig model;
  train::Recipe recipe;
  std::uint64_t seed = 0;
  Index reseed = 0;  ///< Unless 0, the feedforward layers start from other weights.
  data::Corpus corpus{};

  Index tokens_in_step() const { return recipe.sequences_in_step() * model.context; }
};

/// A model in training.
class Learner {
 public:
  virtual ~Learner() = default;

  /// Nothing if a signal came between its passes.
  virtual std::optional<train::StepResult> step(Index done) = 0;
  virtual double validate(Index most_tokens) const = 0;
  virtual void save(const io::Path& file, const io::Metadata& notes) const = 0;
  virtual void restore(const train::Checkpoint& checkpoint) const = 0;

  /// Makes the model compute as it will after it is loaded.
  virtual void conclude() const = 0;
  virtual void save_model(const io::Path& folder, const io::ModelExtras& extras) const = 0;

  /// Those that no mask has switched off.
  virtual Index live_parameters() const = 0;
};

struct Engine {
  nn::GptConfig (*resolve)(const nn::GptConfig&);
  Index (*ffn_parameters)(const nn::GptConfig&);  ///< Of one layer
  Index (*parameters)(const nn::GptConfig&);
  train::MemoryNeed (*memory_need)(const nn::GptConfig&, const train::Recipe&);
  Index memory_limit;
  std::unique_ptr<Learner> (*start)(const Plan&, bool may_record);
};

}  // namespace gradus::apps
