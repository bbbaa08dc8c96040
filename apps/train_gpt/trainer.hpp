#pragma once

// A job's trainer, and the steps that it has time for.

#include "common/settings/step_time.hpp"
#include "gradus/train/completions.hpp"
#include "train_gpt/initial_model.hpp"

namespace gradus::apps {

template <Floating T, Device D>
train::Trainer<T, D> trainer_of(const Job& job, const nn::Gpt<T, D>& model) {
  const train::TrainerOptions options{
      .may_record = !job.no_graph, .processes = &job.processes, .shards_optimizer = true};
  if (!job.training_rows)
    return {model, job.recipe, data::Loader(job.corpus.train, job.model().context, job.rng("data")), options};
  const auto batches = [&job](Index first, Index count) {
    return job.training_rows->template batch<D>(first, count, job.recipe.sequences_in_step());
  };
  return {model, job.recipe, batches, options};
}

template <Floating T, Device D>
void choose_loss(const Job& job, train::Trainer<T, D>& trainer) {
  if (!job.training_rows) return;
  trainer.loss_of = [&](const data::Batch<D>& batch) {
    return train::completion_loss(trainer.model, batch) * job.recipe.accumulate;
  };
}

/// For --minutes. It times a model of its own, so the run is the one that its number of steps would give.
template <Floating T, Device D>
void fit_steps_to_time(Job& job, double seconds) {
  job.set_steps(1000);
  const nn::Gpt<T, D> model = initial_model<T, D>(job);
  train::Trainer<T, D> trainer = trainer_of(job, model);
  choose_loss(job, trainer);
  const double in_step = seconds_in_update(trainer, seconds / 5);

  const Index all = job.corpus.validation.size(),
              sample = std::min(all, 2 * job.recipe.batch * job.model().context);
  const Stopwatch clock;
  train::evaluate(model, job.corpus.validation.slice(0, sample),
                  {.context = job.model().context, .batch = job.recipe.batch});
  const double in_token =
      -job.processes.least(-clock.seconds()) / static_cast<double>(sample * job.processes.count);
  const double in_check =
      in_token * static_cast<double>(job.eval_tokens > 0 ? std::min(all, job.eval_tokens) : all);
  const double left = job.seconds_left().value_or(0) - in_token * static_cast<double>(all);
  const double steps = job.has_flag("eval-every") && job.eval_every > 0
                           ? left / (in_step + in_check / static_cast<double>(job.eval_every))
                           : (left - 10 * in_check) / in_step;
  require(steps >= 1, "flags",
          "--minutes leaves no time for a step of {:.2g} s, after reading the data and before validating", in_step);
  job.set_steps(static_cast<Index>(std::min(steps, 999'999'999.0)));
}

}  // namespace gradus::apps
