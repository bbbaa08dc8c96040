#pragma once

#include "common/cli/dispatch.hpp"
#include "gradus/train/data_parallel.hpp"
#include "train_gpt/failed_step.hpp"
#include "train_gpt/run.hpp"

// The parts of a run that depend on the element type and the device.

namespace gradus::apps {

/// The job's model, with its initial weights.
template <Floating T, Device D>
nn::Gpt<T, D> build_model(Job& job) {
  job.settle(nn::resolve<T, D>);
  const double limit = job.processes.least(static_cast<double>(D::allocator().limit()));
  job.plan_passes(train::memory_need<T, D>(job.model(), job.recipe), static_cast<Index>(limit));
  Rng rng{static_cast<std::uint64_t>(job.common.seed)};
  nn::Gpt<T, D> model(job.model(), rng);
  model.set_recompute(job.recipe.recompute);
  if (!job.init.empty() && !job.checkpoint) io::load_weights(model, job.init);
  return model;
}

/// The arguments must outlive the result.
template <Floating T, Device D>
Trainee as_trainee(const Job& job, const nn::Gpt<T, D>& model, const optim::Optimizer<Wide<T>, D>& optimizer,
                   const train::DataParallel<D>& others) {
  return {.parameters = model.parameter_count(),
          .synchronize = D::synchronize,
          .is_in_step = [&] { return others.is_in_step(); },
          .restore =
              [&](const train::Checkpoint& checkpoint) {
                checkpoint.restore(model, optimizer);
                if (!job.init.empty() && !job.converts) model.on_load();
              },
          .conclude = [&] { model.on_load(); },
          .save_checkpoint =
              [&](Index step, Index previous_step, const io::Metadata& notes) {
                job.target().save(step, previous_step, model, optimizer, notes);
              },
          .save_model = [&] { io::save_model(model, job.target().model(), job.model_extras()); },
          .validate =
              [&](const train::EvaluateOptions& options) {
                return train::evaluate(model, job.corpus.validation, options);
              },
          .sample =
              [&](const std::vector<Index>& prompt, Index count) {
                nn::Generator<T, D> generator(
                    model, prompt, {.temperature = 0.8, .vocab = job.tokenizer ? job.tokenizer->size() : 0},
                    job.rng("sample"));
                std::vector<Index> ids(static_cast<std::size_t>(count));
                for (Index& id : ids) id = generator.next();
                return ids;
              },
          .parameter_names = [&] { return detail::names_of(model.parameters()); },
          .repeat_failed_step = [&](Index step, auto watch) { repeat_failed_step(job, model, step, watch); }};
}

}  // namespace gradus::apps
