#pragma once

// What a comparison needs from its models, whatever their element type and device.

#include <functional>

#include "common/settings/setup.hpp"

namespace gradus::apps {

/// All that decides a run's result.
struct Plan {
  nn::GptConfig model;
  train::Recipe recipe;
  std::uint64_t seed = 0;
  Index reseed = 0;  ///< Unless 0, the feedforward layers start from other weights.
  data::Corpus corpus{};
  const Setup* setup = nullptr;  ///< The other settings

  Index tokens_in_step() const { return recipe.sequences_in_step() * model.context; }
  double tokens() const { return static_cast<double>(recipe.steps) * static_cast<double>(tokens_in_step()); }
};

class Trial;

struct Engine {
  nn::GptConfig (*resolve)(const nn::GptConfig&);
  Index (*ffn_parameters)(const nn::GptConfig&);  ///< Of one layer
  Index (*parameters)(const nn::GptConfig&);
  double (*flops_per_token)(const nn::GptConfig&);  ///< The mean over a run
  train::MemoryNeed (*memory_need)(const nn::GptConfig&, const train::Recipe&);
  Index memory_limit;
  double (*seconds_in_update)(const Plan&, double most_seconds);
  /// Trains to the end. After a signal, it saves and returns early.
  void (*run_trial)(Trial&, const std::function<void()>& on_step);
};

/// From "f32" or "bf16".
using EngineOf = std::function<Engine(const std::string& dtype)>;

}  // namespace gradus::apps
