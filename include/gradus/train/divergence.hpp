#pragma once

// Finds the op that made a run diverge, by repeating the work that failed.

#include <string>
#include <utility>
#include <vector>

#include "gradus/check/anomaly.hpp"
#include "gradus/train/session.hpp"

namespace gradus::train {

/// A sentence that names the first op with a NaN or an infinity. The weights must be as the failure left them.
template <Floating T, Device D, class Model, class Batch>
std::string find_cause(const Diverged& failure, const Trainer<T, D, Model, Batch>& trainer,
                       const SessionOptions& options) {
  const auto repeat = [&] {
    if (failure.validation) {
      options.validate(*failure.validation);
    } else {
      const Recipe& recipe = trainer.recipe();  // The passes of all processes
      const Batch batch = trainer.source()(failure.step * recipe.sequences_in_step(), recipe.sequences_in_step());
      trainer.model.zero_grad();
      for (Index pass = 0; pass < recipe.accumulate; ++pass)
        trainer.forward(batch.part(pass, recipe.accumulate)).backward();
    }
  };
  // Dropout must draw what it drew before. One more run shows how far to wind its counters back.
  std::vector<std::pair<Tensor<Index, D>, Index>> counters;
  for (const auto& counter : detail::dropout_counters(trainer.model))
    counters.emplace_back(counter, counter.item());
  if (!counters.empty()) repeat();
  for (const auto& [counter, at_failure] : counters) counter.fill_(at_failure - (counter.item() - at_failure));

  const auto anomaly = check::find_anomaly(repeat, detail::names_of(trainer.model.parameters()));
  return anomaly ? fmt::format("The cause is {}", anomaly->reason())
                 : "No op made a NaN or an infinity, so finite values overflowed as they were summed up";
}

}  // namespace gradus::train
