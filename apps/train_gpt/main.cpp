// Trains a GPT: a model, a loader, a trainer for one update, and a session for the whole run.

#include "common/cli/dispatch.hpp"
#include "gradus/train/divergence.hpp"
#include "train_gpt/job_store.hpp"
#include "train_gpt/launch.hpp"
#include "train_gpt/reporter.hpp"

namespace {

using namespace gradus;

/// The job's model, with its initial weights.
template <Floating T, Device D>
nn::Gpt<T, D> build_model(apps::Job& job) {
  job.resolve_config(nn::resolve<T, D>);
  const double memory_limit = job.processes.least(static_cast<double>(D::allocator().limit()));
  job.plan_passes(train::memory_need<T, D>(job.model(), job.recipe), static_cast<Index>(memory_limit));
  const nn::Gpt<T, D> model(job.model(), Rng{static_cast<std::uint64_t>(job.common.seed)});
  if (!job.init.empty() && !job.checkpoint) io::load_weights(model, job.init);
  return model;
}

/// A little of the model's text.
template <Floating T, Device D>
std::optional<std::string> sample_text(const apps::Job& job, const nn::Gpt<T, D>& model) {
  if (!job.tokenizer || job.sample_tokens == 0) return std::nullopt;
  nn::Generator<T, D> generator(model, job.tokenizer->encode("\n"),
                                {.temperature = 0.8, .vocab = job.tokenizer->size()}, job.rng("sample"));
  std::vector<Index> ids(static_cast<std::size_t>(job.sample_tokens));
  for (Index& id : ids) id = generator.next();
  return job.tokenizer->decode(ids);
}

template <Floating T, Device D>
void train_gpt(apps::Job& job) {
  const nn::Gpt<T, D> model = build_model<T, D>(job);
  const data::Loader loader(job.corpus.train, model.config().context, job.rng("data"));
  train::Trainer trainer(model, job.recipe, loader, {.may_record = !job.no_graph, .processes = &job.processes});

  apps::JobStore store(
      job, [&](const io::Path& folder) { io::save_model(model, folder, job.model_extras()); },
      [&] { model.on_load(); });
  apps::Reporter reporter(job, model.parameter_count(), D::synchronize);
  const train::SessionOptions options = reporter.with_callbacks(
      {.validate =
           [&](const train::EvaluateOptions& how) { return train::evaluate(model, job.corpus.validation, how); },
       .eval_every = job.eval_every,
       .eval_tokens = job.eval_tokens,
       .save_every = job.save_every,
       .stop_after = job.stop_after});

  const train::StopRequest stop_request;  // Ctrl-C saves before it stops.
  try {
    train::Session session(trainer, store, options);
    while (!session.finished()) {
      reporter.before_step();
      session.step();
    }
    reporter.after_last_step();
    const std::optional<train::Score> score = session.finish();
    reporter.summarize(score, score && job.processes.leads() ? sample_text(job, model) : std::nullopt);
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
