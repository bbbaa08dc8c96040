// Trains a GPT: a model, a loader, a trainer for one update, and a session for the whole run.

#include "common/cli/dispatch.hpp"
#include "common/settings/flops.hpp"
#include "gradus/train/completions.hpp"
#include "gradus/train/divergence.hpp"
#include "train_gpt/best_model.hpp"
#include "train_gpt/initial_model.hpp"
#include "train_gpt/job_store.hpp"
#include "train_gpt/launch.hpp"
#include "train_gpt/peak.hpp"
#include "train_gpt/reporter.hpp"
#include "train_gpt/trainer.hpp"

namespace {

using namespace gradus;

/// A little of the model's text, or its answer to the first prompt of the validation data.
template <Floating T, Device D>
std::optional<std::string> sample_text(const apps::Job& job, const nn::Gpt<T, D>& model) {
  if (!job.tokenizer || job.sample_tokens == 0) return std::nullopt;
  std::vector<Index> ids;
  if (job.validation_examples) {
    ids.resize(static_cast<std::size_t>(job.validation_examples->list.front().prompt));
    job.validation_examples->tokens.read(0, ids);
  }
  nn::Generator<T, D> generator(model, ids.empty() ? job.tokenizer->encode("\n") : ids,
                                {.temperature = 0.8, .vocab = job.tokenizer->size()}, job.rng("sample"));
  for (Index count = 0; count < job.sample_tokens; ++count) {
    if (ids.emplace_back(generator.next()) == job.tokenizer->end_of_text() && job.validation_examples) break;
  }
  return job.tokenizer->decode(ids);
}

template <Floating T, Device D>
void train_gpt(apps::Job& job) {
  if (const auto seconds = job.seconds_left()) apps::fit_steps_to_time<T, D>(job, *seconds);
  const nn::Gpt<T, D> model = apps::initial_model<T, D>(job);
  train::Trainer<T, D> trainer = apps::trainer_of(job, model);
  apps::choose_loss(job, trainer);
  const auto validate = [&](train::EvaluateOptions how) {
    how.context = job.model().context;
    const nn::Gpt<T, D> saved = job.saves_another_model() ? io::as_saved(model, job.rounded_dtype()) : model;
    return job.validation_rows ? train::evaluate(saved, *job.validation_rows, how)
                               : train::evaluate(saved, job.corpus.validation, how);
  };
  const auto save_model = [&](const train::RunFolder& run, Index step) {
    if (job.source && D::kIsHost) D::allocator().empty_cache();  // Converted weights take the activations' place.
    io::save_model(model, run.model(), job.extras_at(step));
    if (job.lora) io::save_adapter(model, run.adapter(), job.base_name());
  };

  apps::JobStore store(job, save_model, [&] { model.on_load(); });
  apps::Reporter reporter(
      job, apps::count_parameters(model),
      {apps::flops_per_token(model) - apps::flops_saved_by_sampling(model.config(), trainer.recipe()),
       apps::peak_flops<T, D>(), [&] { return trainer.is_recorded(); }},
      D::synchronize);
  const apps::BestModel<T, D> best(job, model);
  train::SessionOptions options = reporter.with_callbacks({.validate = validate,
                                                           .eval_every = job.eval_every,
                                                           .eval_tokens = job.eval_tokens,
                                                           .save_every = job.save_every,
                                                           .stop_after = job.stop_after,
                                                           .validates_first = !job.init.empty()});
  options.on_validation = [&, report = options.on_validation](const train::SessionState& state,
                                                              const train::Score& score) {
    report(state, score);
    best.offer(state.step, score);
  };

  const train::StopRequest stop_request;  // Ctrl-C saves before it stops.
  try {
    train::Session session(trainer, store, options);
    while (!session.finished()) {
      reporter.before_step();
      session.step();
    }
    reporter.after_last_step();
    std::optional<train::Score> score = session.finish();
    Index kept_step = session.state().step;
    if (score && session.is_complete()) {
      const auto choice =
          best.choose({kept_step, *score}, [&](Index tokens) { return session.score(tokens).value(); });
      if (choice.step != kept_step && job.processes.leads()) save_model(job.folder, kept_step);
      kept_step = choice.step;
      score = choice.score;
    }
    reporter.summarize(kept_step, score, score && job.processes.leads() ? sample_text(job, model) : std::nullopt);
  } catch (const train::Diverged& failure) {
    reporter.fail(failure, [&] { return train::find_cause(failure, trainer, options); });
  }
}

}  // namespace

int main(int argc, char** argv) {
  return apps::launched("train_gpt", {argv, argv + argc}, [&](train::Processes& processes) {
    apps::Job job(argc, argv, processes);
    try {
      apps::dispatch(job.common, [&]<Floating T, Device D>() { train_gpt<T, D>(job); });
    } catch (const OutOfMemory& error) {
      throw apps::Failure(
          fmt::format("{}; lower --batch and raise --accumulate by the same factor", error.reason()));
    } catch (const train::TrainingError& error) {
      throw apps::Failure(error.reason());
    }
  });
}
