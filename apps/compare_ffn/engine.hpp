#pragma once

// What a comparison needs from its models, whatever their element type and device.

#include <functional>

#include "common/settings/memory.hpp"
#include "gradus/data/token_stream.hpp"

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

class Trial;

struct Engine {
  nn::GptConfig (*resolve)(const nn::GptConfig&);
  Index (*ffn_parameters)(const nn::GptConfig&);  ///< Of one layer
  Index (*parameters)(const nn::GptConfig&);
  train::MemoryNeed (*memory_need)(const nn::GptConfig&, const train::Recipe&);
  Index memory_limit;
  /// The least time of a few updates.
  double (*seconds_in_update)(const Plan&, bool may_record);
  /// Trains to the end. After a signal, it saves and returns early.
  void (*run_trial)(Trial&, const std::function<void()>& on_step);
};

}  // namespace gradus::apps
