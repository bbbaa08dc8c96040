#pragma once

// Keeps the weights that have validated best, so that a run which overfits still ends with them.

#include "train_gpt/job.hpp"

namespace gradus::apps {

/// They stand in one file with their step and loss. A resumed run repeats its steps exactly, so that file may be
/// ahead of the checkpoint.
template <Floating T, Device D>
class BestModel {
 public:
  BestModel(const Job& job, const nn::Gpt<T, D>& model) : job_(job), model_(model) {}

  /// `score` is that of a validation during the run.
  void offer(Index step, const train::Score& score) const {
    if (!job_.processes.leads() || !job_.may_keep(step) || score.loss() >= stored().loss) return;
    detail::require_replaceable(path(), detail::kOwnWeights);
    detail::create_folder(path().parent_path());
    io::SafetensorsWriter writer;
    writer.add(detail::training_state(model_));
    writer.save(path(), {{"step", std::to_string(step)}, {"loss", fmt::format("{}", score.loss())}});
  }

  struct Choice {
    Index step;
    train::Score score;
  };

  /// At the end of the run. The model gets the stored weights if they are better on all the validation data too.
  /// `score_on(tokens)` scores the model as it is.
  Choice choose(const Choice& last, const std::function<train::Score(Index)>& score_on) const {
    job_.processes.least(0);  // The leader may still be writing.
    const Candidate best = stored();
    Choice choice = last;
    if (job_.may_keep(best.step) && best.loss < score_on(job_.eval_tokens).loss()) {
      load(path());
      const train::Score score = score_on(0);
      if (score.loss() < last.score.loss()) choice = {best.step, score};
      if (choice.step == last.step) load(job_.folder.checkpoint(last.step));
    }
    job_.processes.least(0);
    if (choice.step == last.step && job_.processes.leads()) detail::remove_if_own(path(), detail::kOwnWeights);
    return choice;
  }

 private:
  struct Candidate {
    Index step = 0;
    double loss = kInfinity<double>;
  };

  io::Path path() const { return job_.folder.best_weights(); }

  Candidate stored() const {
    if (!detail::kOwnWeights(path())) return {};
    const io::Metadata notes = io::Safetensors(path()).metadata();
    return {std::stoll(notes.at("step")), std::stod(notes.at("loss"))};
  }

  void load(const io::Path& file) const {
    const io::Safetensors weights(file);
    weights.verify_checksum();
    io::load_state(weights, detail::training_state(model_), {.strict = false});
    model_.on_load();
  }

  const Job& job_;
  const nn::Gpt<T, D>& model_;
};

}  // namespace gradus::apps
