#pragma once

#include <utility>
#include <vector>

#include "common/compiled.hpp"
#include "gradus/data/loader.hpp"
#include "train_gpt/job.hpp"

namespace gradus::apps {

/// Runs the passes of the step that has just failed again, on the same batch and with the same dropout.
/// `watch(passes)` must call its argument. The weights are still those that the step saw, as it was not applied.
template <Floating T, Device D>
void repeat_failed_step(const Job& job, const nn::Gpt<T, D>& model, Index step,
                        detail::FunctionRef<detail::FunctionRef<>> watch) {
  const Index sequences = job.recipe.sequences_in_step(), accumulate = job.recipe.accumulate;
  const data::Loader loader(job.corpus.train, model.config().context, job.rng("data"));
  const data::Batch<D> batch = loader.batch<D>(step * sequences, sequences);
  const auto passes = [&] {
    model.zero_grad();
    for (Index pass = 0; pass < accumulate; ++pass) {
      const auto [inputs, targets] = batch.part(pass, accumulate);
      (model.loss(inputs, targets) / accumulate).backward();
    }
  };

  // Healthy steps keep no copy of dropout's counters, so one more run shows how far a step moves them.
  std::vector<std::pair<Tensor<Index, D>, Index>> counters;
  for (const auto& entry : model.state()) {
    if (entry.name.ends_with(".counter") && entry.value.index() == 1)
      counters.emplace_back(std::get<1>(entry.value), std::get<1>(entry.value).item());
  }
  if (!counters.empty()) passes();
  for (const auto& [counter, after_step] : counters) counter.fill_(after_step - (counter.item() - after_step));
  watch(passes);
}

}  // namespace gradus::apps
