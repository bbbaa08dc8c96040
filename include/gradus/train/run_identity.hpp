#pragma once

// What makes two runs the same run: the recipe, the layers and the data. A store compares it before it resumes.

#include <limits>
#include <string>

#include "gradus/io/checksum.hpp"
#include "gradus/io/safetensors_format.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::detail {

/// A checksum of the batches of 16 steps, spread over the run. It is empty for a source that does not repeat
/// itself.
template <class AnyTrainer>
std::string batches_checksum(const AnyTrainer& trainer) {
  const Index count = trainer.recipe().sequences_in_step(), last = larger(trainer.recipe().steps - 1, 0);
  const auto with_step = [&](Checksum sum, Index step) {
    const auto add = [&](const auto& tensor) {
      const auto host = dense(to_device<Cpu>(tensor.detach()));
      sum.add({reinterpret_cast<const char*>(host.data()), host.span().size_bytes()});
    };
    const auto batch = trainer.source()(step * count, count);
    add(batch.inputs);
    add(batch.targets);
    return sum;
  };
  Checksum sum = with_step({}, 0);
  if (sum.to_string() != with_step({}, 0).to_string()) return "";
  for (Index part = 1; part < 16; ++part) sum = with_step(sum, last * part / 15);
  return sum.to_string();
}

/// How a step divides into passes, and whether it recomputes, are no part of it.
template <class AnyTrainer>
io::Metadata identity_of(const AnyTrainer& trainer) {
  const train::Recipe& r = trainer.recipe();
  io::Metadata identity;
  const auto add = [&](const char* name, const auto& value) { identity[name] = fmt::format("{}", value); };
  add("steps", r.steps);
  add("batch times accumulate", r.sequences_in_step());
  add("optimizer", r.optimizer);
  add("lr", r.peak_lr());
  add("adam_lr", r.adam_lr);
  add("momentum", r.momentum);
  add("beta2", r.beta2);
  add("ns_steps", r.ns_steps);
  add("weight_decay", r.decay_of_weights());
  add("clip", r.clip);
  add("warmup", r.schedule().warmup);
  add("decay", r.decay);
  add("hold", r.hold);
  add("final_factor", r.final_factor);
  add("neuron_beta2", r.neuron_beta2);
  add("table_lr_factor", r.table_lr_factor);
  if (r.sampled_classes > 0) add("sampled_classes", r.sampled_classes);
  if constexpr (requires {
                  trainer.model.document_separator();
                  trainer.model.config().stack;
                }) {
    add("document_separator", trainer.model.document_separator().value_or(-1));
    add("ffn", trainer.model.config().ffn);
    add("attention", trainer.model.config().attention);
    if (trainer.model.config().stack != "standard") add("stack", trainer.model.config().stack);
    add("dropout", trainer.model.config().dropout);
  }
  add("data", batches_checksum(trainer) + trainer.tokens().verify(std::numeric_limits<Index>::max()));
  return identity;
}

}  // namespace gradus::detail
