#include "train_gpt/reporter.hpp"

#include <cmath>

namespace gradus::apps {

namespace {
/// The first step fills caches and builds plans, and the second records a graph. Later ones replace their times.
constexpr Index kPlanningSteps = 2;

double real(Index count) { return static_cast<double>(count); }
}  // namespace

train::SessionOptions Reporter::with_callbacks(train::SessionOptions options) {
  options.on_start = [this](const train::SessionState& state) {
    state_ = state;
    first_step_ = state.step;
    print_plan();
  };
  options.on_step = [this](const train::SessionState& state, const train::StepResult& /*result*/, double seconds) {
    if (profiler_) profiler_->lap("optimizer");
    state_ = state;
    if (state.step == first_step_ + kPlanningSteps + 1) timed_seconds_ = real(timed_steps_ = 0);
    ++timed_steps_;
    timed_seconds_ += seconds;
    progress_->update(state.step, fmt::format("{} {:.4f}  {} tokens/s", loss_name(), state.train_loss,
                                              count_text(tokens_per_second())));
  };
  options.on_validation = [this](const train::SessionState& state, const train::Score& score) {
    note(fmt::format("step {}/{}{}  validation loss {:.4f}", state.step, job_.recipe.steps,
                     state.step > 0 ? fmt::format("  {} {:.4f}", loss_name(), state.train_loss) : "",
                     score.loss()));
  };
  return options;
}

/// The running mean remembers about ten steps.
bool Reporter::is_loss_sampled() const {
  const Index size = job_.recipe.sample_size(std::max<Index>(state_.step - 10, 0));
  return size > 0 && size < job_.vocab;
}

void Reporter::print_plan() const {
  const nn::GptConfig& model = job_.model();
  const train::Recipe& recipe = job_.recipe;
  note(fmt::format(
      "Model: {} with {}, {} layers of width {}, {} parameters{}{}", model.arch, nn::Variant(model.ffn).name(),
      model.layers, model.dim, count_text(real(parameters_.all)),
      parameters_.sparse > 0 ? fmt::format(" ({} in sparse tables)", count_text(real(parameters_.sparse))) : "",
      parameters_.trained < parameters_.all
          ? fmt::format(", of which {} train", count_text(real(parameters_.trained)))
          : ""));
  const Index in_epoch = job_.training_rows ? job_.training_rows->rows() * model.context : job_.corpus.train.size();
  note(fmt::format(
      "Run:   {} steps of {} tokens ({:.2g} epochs) with {}, in {} on {}, needing about {}", recipe.steps,
      tokens_in_step(), real(recipe.steps * tokens_in_step()) / real(in_epoch), recipe.optimizer, job_.common.dtype,
      job_.common.device == "cpu" ? fmt::format("{} CPU threads with {}", cpu::threads(), GRADUS_ISA) : "the GPU",
      detail::byte_size(job_.memory_bytes)));
  if (job_.processes.count > 1) {
    note(fmt::format("       Each of {} such processes takes {} passes of {} sequences in a step",
                     job_.processes.count, recipe.accumulate / job_.processes.count, recipe.batch));
  }
}

void Reporter::before_step() {
  if (!progress_) progress_.emplace("step", first_step_, job_.recipe.steps);
  if (job_.profile && !profiler_) profiler_.emplace(synchronize_);
  if (profiler_) profiler_->skip();
}

void Reporter::after_last_step() {
  progress_.reset();
  if (profiler_ && state_.step > first_step_) note(profiler_->table(state_.step - first_step_));
  profiler_.reset();
}

void Reporter::fail(const train::Diverged& failure, const std::function<std::string()>& find_cause) {
  profiler_.reset();  // It would observe the search for the cause.
  throw Failure(fmt::format(
      "{}; {} keeps the {} of step {}. Try a lower --lr{}\n{}", failure.reason(), job_.folder.path().string(),
      failure.checkpoint_step > 0 || job_.init.empty() ? "checkpoint" : "model", failure.checkpoint_step,
      failure.validation ? "" : " or a longer --warmup", find_cause()));
}

void Reporter::summarize(Index kept_step, const std::optional<train::Score>& score,
                         const std::optional<std::string>& sample) const {
  if (job_.processes.leads()) print_result(kept_step, score, sample);
  if (state_.step < job_.recipe.steps || !score)
    note(fmt::format("Stopped and saved. To go on: train_gpt --resume --out {}", job_.folder.path().string()));
  // The signal may have come to another process.
  if (!score) throw Exit{128 - static_cast<int>(job_.processes.least(-train::StopRequest::signal_number()))};
}

double Reporter::tokens_per_second() const {
  return timed_steps_ == 0 ? 0 : real(timed_steps_ * tokens_in_step()) / timed_seconds_;
}

void Reporter::print_result(Index kept_step, const std::optional<train::Score>& score,
                            const std::optional<std::string>& sample) const {
  const double loss = score ? score->loss() : NAN;
  const double bits = score && job_.tokenizer && !job_.validation_rows
                          ? score->bits_per_byte(train::scored_bytes(job_.corpus.validation, *job_.tokenizer))
                          : NAN;
  const auto count_of = [&](Index data::PackedExamples::*field) {
    return job_.training_rows && job_.validation_rows
               ? (*job_.training_rows).*field + (*job_.validation_rows).*field
               : 0;
  };
  const double flops_per_s = tokens_per_second() * workload_.flops_per_token;
  const double peak_share = flops_per_s / (workload_.peak_flops * real(job_.processes.count));
  if (job_.common.json) {
    print_json({{"steps", state_.step},
                {"tokens", state_.step * tokens_in_step()},
                {"parameters", parameters_.all},
                {"trained_parameters", parameters_.trained},
                {"train_loss", state_.step > 0 ? state_.train_loss : NAN},
                {"train_loss_is_sampled", is_loss_sampled()},
                {"val_loss", loss},
                {"model_step", kept_step},
                {"truncated_examples", count_of(&data::PackedExamples::cut)},
                {"dropped_examples", count_of(&data::PackedExamples::left_out)},
                {"val_bits_per_byte", bits},
                {"tokens_per_s", tokens_per_second()},
                {"flops", real(state_.step * tokens_in_step()) * workload_.flops_per_token},
                {"flops_per_s", flops_per_s},
                {"peak_share", peak_share},
                {"graph", workload_.is_recorded()},
                {"seconds", job_.clock.seconds()},
                {"device", job_.common.device},
                {"dtype", job_.common.dtype},
                {"complete", state_.step == job_.recipe.steps && score},
                {"run", job_.folder.path().string()},
                {"sample", sample ? Json(*sample) : Json()}});
  } else if (score) {
    if (sample) print(fmt::format("--- sample ---\n{}\n--------------\n", *sample));
    print(fmt::format(
        "Validation loss {:.4f}{} after {} steps, in {} at {} tokens/s and {:.3g} TFLOP/s{}\nThe model is in {}\n",
        loss, std::isfinite(bits) ? fmt::format(" ({:.3f} bits a byte)", bits) : "", kept_step,
        duration_text(job_.clock.seconds()), count_text(tokens_per_second()), flops_per_s / 1e12,
        std::isfinite(peak_share) ? fmt::format(", {:.0f}% of the peak", 100 * peak_share) : "",
        job_.folder.model().string()));
    if (kept_step < state_.step)
      print(fmt::format("The run went on to step {}, but validated worse there; --keep last saves that model\n",
                        state_.step));
    if (job_.lora) print(fmt::format("Its adapter alone is in {}\n", job_.folder.adapter().string()));
  }
}

}  // namespace gradus::apps
