#pragma once

// The model that a job starts with: new or loaded, with its adapters, and with its frozen weights.

#include "gradus/io/adapter_folder.hpp"
#include "train_gpt/job.hpp"
#include "train_gpt/reporter.hpp"

namespace gradus::apps {

template <Floating T, Device D>
ParameterCounts count_parameters(const nn::Gpt<T, D>& model) {
  ParameterCounts counts{model.parameter_count()};
  for (const auto& parameter : model.parameters()) {
    counts.trained += parameter.is_frozen ? 0 : parameter.value.numel();
    counts.sparse += parameter.is_sparse ? parameter.value.numel() : 0;
  }
  return counts;
}

/// A checkpoint leaves the frozen weights out, and knows them by their checksum.
template <Floating T, Device D>
void load_frozen_weights(const Job& job, const train::Checkpoint& checkpoint, const nn::Gpt<T, D>& model) {
  if (checkpoint.fits_frozen_weights(model)) return;
  for (const io::Path& home : job.homes_of_frozen_weights()) {
    try {
      detail::read_weights(model, home);
    } catch (const Error& error) {
      note(error.reason());
      continue;
    }
    if (checkpoint.fits_frozen_weights(model)) return;
  }
  fail("flags", "the run's frozen weights are not in {}; name the model that it started from with --init",
       job.init.empty() ? job.folder.model().string() : job.init);
}

template <Floating T, Device D>
nn::Gpt<T, D> initial_model(Job& job) {
  job.resolve_config(nn::resolve<T, D>);
  const double memory_limit = job.processes.least(static_cast<double>(D::allocator().limit()));
  const auto plan = [&](double trained) {
    if (job.memory_bytes > 0) return;  // --minutes has built a model before.
    train::MemoryNeed need = train::memory_need<T, D>(job.model(), job.recipe, trained);
    if (job.saves_another_model()) need.fixed += train::memory_need<T, D>(job.model(), job.recipe, 0).fixed;
    job.plan_passes(need, static_cast<Index>(memory_limit));
  };
  const bool freezes = job.lora || !job.frozen.empty();
  if (!freezes) plan(1);  // Before anything is allocated

  const nn::Gpt<T, D> model(job.whole_model(), Rng{static_cast<std::uint64_t>(job.common.seed)});
  if (!job.init.empty() && !job.checkpoint) io::load_weights(model, job.init);
  model.source().reset();  // The job has its own, which survives a resume.
  model.set_document_separator(job.recipe.document_separator);
  if (!freezes) return model;

  if (job.lora) nn::add_lora(model, io::lora_options_for(model.config(), *job.lora), job.rng("lora"));
  if (!job.adapter.empty() && !job.checkpoint) io::load_adapter(model, job.adapter);
  for (const std::string& pattern : job.frozen) {
    require(nn::freeze(model, pattern) > 0, "flags", "--freeze {} matches no weight; their names are like {}",
            pattern, model.parameters().at(2).name);
  }
  const ParameterCounts counts = count_parameters(model);
  require(counts.trained > 0, "flags", "--freeze leaves no weight to train");
  plan(static_cast<double>(counts.trained) / static_cast<double>(counts.all));
  if (job.checkpoint) load_frozen_weights(job, *job.checkpoint, model);
  return model;
}

}  // namespace gradus::apps
