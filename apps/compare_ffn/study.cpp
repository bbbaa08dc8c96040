#include "compare_ffn/study.hpp"

#include <atomic>
#include <future>
#include <mutex>

#include "common/cli/stop_request.hpp"

namespace gradus::apps {

namespace {

/// Of one update with its share of validation, which costs about a third as much for each token.
double seconds_in_step(const Comparison& comparison, const Plan& plan, const Engine& engine) {
  const auto learner = engine.start(plan, !comparison.no_graph);
  double fastest = HUGE_VAL;
  const Stopwatch total;
  for (Index step = 0; step < 4 && (step < 2 || total.seconds() < 1); ++step) {
    const Stopwatch clock;
    learner->step(0);
    fastest = std::min(fastest, clock.seconds());
  }
  const Index all = plan.corpus.validation.size(), steps = plan.recipe.steps;
  const Index checks = comparison.eval_every > 0 ? steps / comparison.eval_every : std::min<Index>(steps, 10);
  const Index scored = all + checks * (comparison.eval_tokens > 0 ? std::min(all, comparison.eval_tokens) : all);
  return fastest * (1 + static_cast<double>(scored) / 3 / static_cast<double>(steps * plan.tokens_in_step()));
}

class Study {
 public:
  Study(Comparison& comparison, const Engine& engine) : asked_(comparison), engine_(engine) {
    for (const Contender& contender : comparison.contenders) {
      standings_.push_back({&contender});
      std::vector<Trial>& tries = searches_.emplace_back();
      for (const double lr : contender.lr ? std::vector<double>{} : comparison.rates) {
        for (Index seed = 0; seed < comparison.search_seeds; ++seed)
          tries.emplace_back(comparison, contender, comparison.search_plan_for(contender, lr, seed));
      }
    }
    plan_reported_trials();
  }

  void print_estimate() const {
    double seconds = 0;
    Index runs = 0;
    for (std::size_t index = 0; index < standings_.size(); ++index) {
      const Contender& contender = *standings_[index].contender;
      note(fmt::format("{}: hidden {}, {} parameters", contender.label, contender.plan.model.hidden,
                       contender.parameters));
      Index steps = 0;
      for (const auto* trials : {&searches_[index], &standings_[index].trials}) {
        for (const Trial& trial : *trials) {
          steps += trial.steps_left();
          runs += trial.steps_left() > 0 ? 1 : 0;
        }
      }
      if (steps > 0) seconds += static_cast<double>(steps) * seconds_in_step(asked_, contender.plan, engine_);
    }
    const auto tokens = static_cast<double>(asked_.recipe.steps * standings_.front().plan().tokens_in_step());
    note(fmt::format("{} runs are left, of {} tokens each ({:.2g} epochs). They will take about {}", runs,
                     count_text(tokens), tokens / static_cast<double>(asked_.corpus.train.size()),
                     duration_text(seconds / static_cast<double>(std::clamp<Index>(runs, 1, asked_.jobs)))));
  }

  std::vector<Standing> finish() {
    std::vector<std::vector<Trial>*> lists;
    for (auto& tries : searches_) lists.push_back(&tries);
    run_in_turns(lists);
    plan_reported_trials();
    lists.clear();
    for (Standing& standing : standings_) lists.push_back(&standing.trials);
    run_in_turns(lists);

    for (Standing& standing : standings_) {
      for (std::size_t seed = 0; seed < standing.trials.size(); ++seed) {
        const double difference = standing.trials[seed].history.loss - standings_[0].trials[seed].history.loss;
        if (std::isfinite(difference)) standing.differences.push_back(difference);
      }
    }
    return standings_;
  }

 private:
  /// At each contender's best rate so far.
  void plan_reported_trials() {
    for (std::size_t index = 0; index < standings_.size(); ++index) {
      Standing& standing = standings_[index] = {standings_[index].contender};
      const std::optional<double> best = judge_search(searches_[index], standing);
      for (Index seed = 0; seed < asked_.seeds; ++seed) {
        Plan plan = asked_.plan_for(*standing.contender, seed);
        if (best) plan.recipe.lr = best;
        standing.trials.emplace_back(asked_, *standing.contender, plan);
      }
    }
  }

  /// If every rate diverged, the lowest is the best hope.
  std::optional<double> judge_search(const std::vector<Trial>& tries, Standing& standing) const {
    if (tries.empty()) return std::nullopt;
    std::vector<double>& losses = standing.search_losses = std::vector<double>(asked_.rates.size());
    const auto seeds = static_cast<std::size_t>(asked_.search_seeds);
    for (std::size_t i = 0; i < tries.size(); ++i)
      losses[i / seeds] += tries[i].history.loss / static_cast<double>(seeds);
    const auto best =
        std::ranges::min_element(losses, {}, [](double loss) { return std::isnan(loss) ? HUGE_VAL : loss; });
    standing.is_at_edge = best == losses.begin() || best + 1 == losses.end();
    return asked_.rates[static_cast<std::size_t>(best - losses.begin())];
  }

  /// The contenders take turns, so that a machine whose speed drifts favours none.
  void run_in_turns(const std::vector<std::vector<Trial>*>& lists) {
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
      for (std::size_t index = 0; StopRequest::signal_number() == 0 && (index = next++) < queue.size();) {
        Trial& trial = *queue[index];
        const std::string name =
            fmt::format("{}, seed {}, lr {}", trial.label, trial.plan.seed, trial.plan.recipe.peak_lr());
        try {
          trial.run(engine_, [&] {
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
    std::vector<std::future<void>> others;
    for (Index job = 1; job < std::min<Index>(asked_.jobs, std::ssize(queue)); ++job)
      others.push_back(std::async(std::launch::async, work));
    work();
    for (auto& other : others) other.get();

    if (StopRequest::signal_number() == 0) return;
    note(fmt::format("Stopped and saved. To go on: compare_ffn --resume --out {}", asked_.out.string()));
    throw Exit{128 + StopRequest::signal_number()};
  }

  Comparison& asked_;
  const Engine& engine_;
  std::vector<Standing> standings_;
  std::vector<std::vector<Trial>> searches_;  // For each contender: rate by rate, and seed by seed
};

}  // namespace

Index Standing::diverged() const {
  return std::ranges::count_if(trials, [](const Trial& trial) { return trial.history.has_diverged(); });
}

double Standing::mean(const std::function<double(const History&)>& measure) const {
  std::vector<double> values;
  for (const Trial& trial : trials) {
    if (!trial.history.has_diverged()) values.push_back(measure(trial.history));
  }
  return mean_of(values);
}

std::vector<Standing> run_study(Comparison& comparison, const Engine& engine) {
  comparison.settle(engine);
  if (comparison.jobs > 1) cpu::set_threads(1);
  if (!comparison.estimates_only) comparison.open_folder();
  Study study(comparison, engine);
  study.print_estimate();
  if (comparison.estimates_only) return {};
  const StopRequest stop_request;
  return study.finish();
}

}  // namespace gradus::apps
