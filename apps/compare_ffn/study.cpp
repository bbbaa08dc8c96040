#include "compare_ffn/study.hpp"

#include <atomic>
#include <future>
#include <mutex>
#include <set>

#include "compare_ffn/equal_time.hpp"
#include "gradus/train/stop_request.hpp"

namespace gradus::apps {

namespace {

constexpr Index kMostWidenings = 8;

/// Of one update with its share of validation, which costs about a third as much for each token.
double seconds_in_step(const Variant& variant) {
  const Plan& plan = variant.plan;
  const Index all = plan.corpus.validation.size(), steps = plan.recipe.steps;
  const Index checks = variant.eval_every > 0 ? steps / variant.eval_every : std::min<Index>(steps, 10);
  const Index scored = all + checks * (variant.eval_tokens > 0 ? std::min(all, variant.eval_tokens) : all);
  return variant.engine.seconds_in_update(plan, 0.2) * (1 + static_cast<double>(scored) / 3 / plan.tokens());
}

/// If every rate diverged, the lowest is the best hope.
std::map<double, double>::const_iterator best_of(const std::map<double, double>& search) {
  return std::ranges::min_element(
      search, {}, [](const auto& tried) { return std::isnan(tried.second) ? HUGE_VAL : tried.second; });
}

/// The next rate beyond the best one, if that is at an edge. The step is that to its neighbour, within limits.
std::optional<double> rate_beyond_edge(const std::map<double, double>& search) {
  const auto best = best_of(search);
  const auto ratio = [](auto lower) { return std::clamp(std::next(lower)->first / lower->first, 1.25, 4.0); };
  if (best == search.begin() && best->first > 0) return best->first / ratio(best);
  if (std::next(best) == search.end()) return best->first * ratio(std::prev(best));
  return std::nullopt;
}

class Study {
 public:
  explicit Study(Comparison& comparison) : comparison_(comparison), searches_(comparison.variants.size()) {
    for (std::size_t index = 0; index < searches_.size(); ++index) {
      const Variant& variant = *comparison.variants[index];
      results_.push_back({.variant = &variant, .is_baseline = variant.baseline == index});
      for (const double lr : comparison.first_rates(variant)) add_rate(index, lr);
    }
    while (widen_searches()) continue;  // As far as earlier commands came
    plan_reported_trials();
  }

  void print_estimate() const {
    double seconds = 0;
    std::set<std::string> runs;
    for (std::size_t index = 0; index < results_.size(); ++index) {
      const Variant& variant = *results_[index].variant;
      note(fmt::format("{}: hidden {}, {} parameters, {} steps of {} tokens ({:.2g} epochs)", variant.label,
                       variant.plan.model.hidden, variant.parameters, variant.plan.recipe.steps,
                       variant.plan.tokens_in_step(),
                       variant.plan.tokens() / static_cast<double>(variant.corpus.train.size())));
      Index steps = 0;
      bool has_changed = false;
      for (const auto* trials : {&searches_[index], &results_[index].trials}) {
        for (const Trial& trial : *trials) {
          if (trial.steps_left() > 0 && runs.insert(trial.name()).second) steps += trial.steps_left();
          has_changed |= trial.follows_other_code && trial.history.steps == 0;
        }
      }
      if (has_changed) note(fmt::format("{}: its code has changed, so its runs start again", variant.label));
      if (steps > 0) seconds += static_cast<double>(steps) * seconds_in_step(variant);
    }
    note(fmt::format(
        "{} runs are left. They will take about {}", runs.size(),
        duration_text(seconds / static_cast<double>(std::clamp<Index>(std::ssize(runs), 1, comparison_.jobs)))));
  }

  std::vector<VariantRuns> finish() {
    std::vector<std::vector<Trial>*> lists;
    for (auto& search_trials : searches_) lists.push_back(&search_trials);
    do {
      run_interleaved(lists);
    } while (widen_searches());
    plan_reported_trials();
    lists.clear();
    for (VariantRuns& runs : results_) lists.push_back(&runs.trials);
    run_interleaved(lists);

    for (VariantRuns& runs : results_) {  // A baseline comes before its variants.
      runs.comparisons = std::max<Index>(std::ranges::count(results_, false, &VariantRuns::is_baseline), 1);
      for (std::size_t seed = 0; seed < runs.trials.size(); ++seed) {
        History& history = runs.trials[seed].history;
        history.loss *= runs.variant->loss_scale;
        for (History::Point& point : history.curve) point.loss *= runs.variant->loss_scale;
        const double difference = history.loss - results_[runs.variant->baseline].trials[seed].history.loss;
        if (std::isfinite(difference)) runs.differences.push_back(difference);
      }
    }
    return results_;
  }

 private:
  void add_rate(std::size_t index, double lr) {
    const Variant& variant = *results_[index].variant;
    for (Index seed = 0; seed < comparison_.search_seeds; ++seed)
      searches_[index].emplace_back(comparison_, variant, search_plan_for(variant, lr, seed));
  }

  /// Sums up each search. Returns whether a finished one has got a further rate.
  bool widen_searches() {
    bool has_widened = false;
    for (std::size_t index = 0; index < results_.size(); ++index) {
      VariantRuns& runs = results_[index];
      runs.search.clear();
      for (const Trial& trial : searches_[index])
        runs.search[trial.plan.recipe.peak_lr()] +=
            trial.history.loss * runs.variant->loss_scale / static_cast<double>(comparison_.search_seeds);
      if (runs.search.empty() || std::ranges::any_of(searches_[index], &Trial::steps_left)) continue;
      const std::optional<double> next = rate_beyond_edge(runs.search);
      runs.is_at_edge = next.has_value();
      const Index added = std::ssize(runs.search) - std::ssize(comparison_.first_rates(*runs.variant));
      if (!next || comparison_.search != "widen" || added == kMostWidenings) continue;
      add_rate(index, *next);
      has_widened = true;
    }
    return has_widened;
  }

  /// At each variant's best rate so far.
  void plan_reported_trials() {
    for (VariantRuns& runs : results_) {
      runs.trials.clear();
      for (Index seed = 0; seed < comparison_.seeds; ++seed) {
        Plan plan = plan_for(*runs.variant, seed);
        if (!runs.search.empty()) plan.recipe.lr = best_of(runs.search)->first;
        runs.trials.emplace_back(comparison_, *runs.variant, plan);
      }
    }
  }

  /// The variants take turns, so that a machine whose speed drifts favours none. Equal runs are trained once.
  void run_interleaved(const std::vector<std::vector<Trial>*>& lists) {
    std::vector<Trial*> queue;
    const std::size_t turns = std::ranges::max(lists, {}, [](const auto* list) { return list->size(); })->size();
    std::map<std::string, Trial*> by_name;
    for (std::size_t turn = 0; turn < turns; ++turn) {
      for (std::vector<Trial>* list : lists) {
        Trial* const trial = turn < list->size() ? &(*list)[turn] : nullptr;
        if (trial != nullptr && by_name.emplace(trial->name(), trial).second && trial->steps_left() > 0)
          queue.push_back(trial);
      }
    }
    run(queue);
    for (std::vector<Trial>* list : lists) {
      for (Trial& trial : *list) trial.history = by_name.at(trial.name())->history;
    }
  }

  void run(const std::vector<Trial*>& queue) {
    Index steps = 0, done = 0;
    for (const Trial* trial : queue) steps += trial->steps_left();
    Progress progress("step", 0, steps);
    std::mutex mutex;
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t index = 0; train::StopRequest::signal_number() == 0 && (index = next++) < queue.size();) {
        Trial& trial = *queue[index];
        const std::string name =
            fmt::format("{}, seed {}, lr {}", trial.variant->label, trial.plan.seed, trial.plan.recipe.peak_lr());
        try {
          trial.variant->engine.run_trial(trial, [&] {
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

std::vector<VariantRuns> run_study(Comparison& comparison, const EngineOf& engine_of) {
  comparison.resolve_plans(engine_of);
  if (comparison.jobs > 1) cpu::set_threads(1);
  if (!comparison.estimates_only) comparison.open_folder();
  if (comparison.equal == "time") fit_steps_to_time(comparison);
  Study study(comparison);
  study.print_estimate();
  if (comparison.estimates_only) return {};
  const train::StopRequest stop_request;
  return study.finish();
}

}  // namespace gradus::apps
