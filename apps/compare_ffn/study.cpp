#include "compare_ffn/study.hpp"

#include <atomic>
#include <future>
#include <mutex>

#include "gradus/train/stop_request.hpp"

namespace gradus::apps {

namespace {

/// Of one update with its share of validation, which costs about a third as much for each token.
double seconds_in_step(const Comparison& comparison, const Plan& plan, const Engine& engine) {
  const double fastest = engine.seconds_in_update(plan, !comparison.no_graph);
  const Index all = plan.corpus.validation.size(), steps = plan.recipe.steps;
  const Index checks = comparison.eval_every > 0 ? steps / comparison.eval_every : std::min<Index>(steps, 10);
  const Index scored = all + checks * (comparison.eval_tokens > 0 ? std::min(all, comparison.eval_tokens) : all);
  return fastest * (1 + static_cast<double>(scored) / 3 / static_cast<double>(steps * plan.tokens_in_step()));
}

class Study {
 public:
  Study(Comparison& comparison, const Engine& engine) : comparison_(comparison), engine_(engine) {
    for (const Variant& variant : comparison.variants) {
      results_.push_back({&variant});
      std::vector<Trial>& search_trials = searches_.emplace_back();
      for (const double lr : variant.lr ? std::vector<double>{} : comparison.rates) {
        for (Index seed = 0; seed < comparison.search_seeds; ++seed)
          search_trials.emplace_back(comparison, variant, comparison.search_plan_for(variant, lr, seed));
      }
    }
    plan_reported_trials();
  }

  void print_estimate() const {
    double seconds = 0;
    Index runs = 0;
    for (std::size_t index = 0; index < results_.size(); ++index) {
      const Variant& variant = *results_[index].variant;
      note(fmt::format("{}: hidden {}, {} parameters", variant.label, variant.plan.model.hidden,
                       variant.parameters));
      Index steps = 0;
      bool has_changed = false;
      for (const auto* trials : {&searches_[index], &results_[index].trials}) {
        for (const Trial& trial : *trials) {
          steps += trial.steps_left();
          runs += trial.steps_left() > 0 ? 1 : 0;
          has_changed |= trial.follows_other_code && trial.history.steps == 0;
        }
      }
      if (has_changed) note(fmt::format("{}: its code has changed, so its runs start again", variant.label));
      if (steps > 0) seconds += static_cast<double>(steps) * seconds_in_step(comparison_, variant.plan, engine_);
    }
    const auto tokens = static_cast<double>(comparison_.recipe.steps * results_.front().plan().tokens_in_step());
    note(fmt::format("{} runs are left, of {} tokens each ({:.2g} epochs). They will take about {}", runs,
                     count_text(tokens), tokens / static_cast<double>(comparison_.corpus.train.size()),
                     duration_text(seconds / static_cast<double>(std::clamp<Index>(runs, 1, comparison_.jobs)))));
  }

  std::vector<VariantRuns> finish() {
    std::vector<std::vector<Trial>*> lists;
    for (auto& search_trials : searches_) lists.push_back(&search_trials);
    run_interleaved(lists);
    plan_reported_trials();
    lists.clear();
    for (VariantRuns& variant_runs : results_) lists.push_back(&variant_runs.trials);
    run_interleaved(lists);

    for (VariantRuns& variant_runs : results_) {
      for (std::size_t seed = 0; seed < variant_runs.trials.size(); ++seed) {
        const double difference = variant_runs.trials[seed].history.loss - results_[0].trials[seed].history.loss;
        if (std::isfinite(difference)) variant_runs.differences.push_back(difference);
      }
    }
    return results_;
  }

 private:
  /// At each variant's best rate so far.
  void plan_reported_trials() {
    for (std::size_t index = 0; index < results_.size(); ++index) {
      VariantRuns& variant_runs = results_[index] = {results_[index].variant};
      const std::optional<double> best = best_rate(searches_[index], variant_runs);
      for (Index seed = 0; seed < comparison_.seeds; ++seed) {
        Plan plan = comparison_.plan_for(*variant_runs.variant, seed);
        if (best) plan.recipe.lr = best;
        variant_runs.trials.emplace_back(comparison_, *variant_runs.variant, plan);
      }
    }
  }

  /// If every rate diverged, the lowest is the best hope.
  std::optional<double> best_rate(const std::vector<Trial>& search_trials, VariantRuns& variant_runs) const {
    if (search_trials.empty()) return std::nullopt;
    std::vector<double>& losses = variant_runs.search_losses = std::vector<double>(comparison_.rates.size());
    const auto seeds = static_cast<std::size_t>(comparison_.search_seeds);
    for (std::size_t i = 0; i < search_trials.size(); ++i)
      losses[i / seeds] += search_trials[i].history.loss / static_cast<double>(seeds);
    const auto best =
        std::ranges::min_element(losses, {}, [](double loss) { return std::isnan(loss) ? HUGE_VAL : loss; });
    variant_runs.is_at_edge = best == losses.begin() || best + 1 == losses.end();
    return comparison_.rates[static_cast<std::size_t>(best - losses.begin())];
  }

  /// The variants take turns, so that a machine whose speed drifts favours none.
  void run_interleaved(const std::vector<std::vector<Trial>*>& lists) {
    std::vector<Trial*> queue;
    Index steps = 0, done = 0;
    const std::size_t turns = std::ranges::max(lists, {}, [](const auto* list) { return list->size(); })->size();
    for (std::size_t turn = 0; turn < turns; ++turn) {
      for (std::vector<Trial>* list : lists) {
        if (turn < list->size() && (*list)[turn].steps_left() > 0)
          steps += queue.emplace_back(&(*list)[turn])->steps_left();
      }
    }

    Progress progress("step", 0, steps);
    std::mutex mutex;
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t index = 0; train::StopRequest::signal_number() == 0 && (index = next++) < queue.size();) {
        Trial& trial = *queue[index];
        const std::string name =
            fmt::format("{}, seed {}, lr {}", trial.label, trial.plan.seed, trial.plan.recipe.peak_lr());
        try {
          engine_.run_trial(trial, [&] {
            const std::lock_guard lock(mutex);
            progress.update(++done, fmt::format("run {}/{}", index + 1, queue.size()));
          });
        } catch (...) {
          next = queue.size();
          throw;
        }
        if (trial.history.is_finished) note(fmt::format("{}: {}", name, trial.history.outcome()));
      }
    };
    std::vector<std::future<void>> workers;
    for (Index job = 1; job < std::min<Index>(comparison_.jobs, std::ssize(queue)); ++job)
      workers.push_back(std::async(std::launch::async, work));
    work();
    for (auto& worker : workers) worker.get();

    if (train::StopRequest::signal_number() == 0) return;
    note(fmt::format("Stopped and saved. To go on: compare_ffn --resume --out {}", comparison_.out.string()));
    throw Exit{128 + train::StopRequest::signal_number()};
  }

  Comparison& comparison_;
  const Engine& engine_;
  std::vector<VariantRuns> results_;
  std::vector<std::vector<Trial>> searches_;  // For each variant: rate by rate, and seed by seed
};

}  // namespace

Index VariantRuns::diverged() const {
  return std::ranges::count_if(trials, [](const Trial& trial) { return trial.history.has_diverged(); });
}

double VariantRuns::mean(const std::function<double(const History&)>& measure) const {
  std::vector<double> values;
  for (const Trial& trial : trials) {
    if (!trial.history.has_diverged()) values.push_back(measure(trial.history));
  }
  return mean_of(values);
}

std::vector<VariantRuns> run_study(Comparison& comparison, const Engine& engine) {
  comparison.resolve_plans(engine);
  if (comparison.jobs > 1) cpu::set_threads(1);
  if (!comparison.estimates_only) comparison.open_folder();
  Study study(comparison, engine);
  study.print_estimate();
  if (comparison.estimates_only) return {};
  const train::StopRequest stop_request;
  return study.finish();
}

}  // namespace gradus::apps
