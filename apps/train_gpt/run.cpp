#include "train_gpt/run.hpp"

#include <cmath>

#include "gradus/check/anomaly.hpp"

namespace gradus::apps {

namespace {
double real(Index count) { return static_cast<double>(count); }
}  // namespace

Run::Run(Job& job, Trainee trainee) : job_(job), trainee_(std::move(trainee)) {
  Index metrics_bytes = 0;
  if (job.checkpoint) {
    trainee_.restore(*job.checkpoint);
    step_ = first_step_ = saved_step_ = std::stoll(job.checkpoint->note("step"));
    smooth_loss_ = std::stod(job.checkpoint->note("train_loss"));
    metrics_bytes = std::stoll(job.checkpoint->note("metrics_bytes"));
    validation_is_due_ =
        job.checkpoint->has_note("validation_is_due") && job.checkpoint->note("validation_is_due") == "true";
    note(fmt::format("Resuming {} at step {}", job.folder.path().string(), step_));
  }
  job.open_folder();
  if (!job.checkpoint) {
    if (job.processes.leads()) metrics_.emplace(job.target().metrics(), 0);
    save();
    job.commit_new_run();
  }
  if (job.processes.leads()) {
    metrics_.emplace(job.folder.metrics(), metrics_bytes);
    if (job.checkpoint) trainee_.save_model();  // A kill may have come between the checkpoint and the model.
  }
  job.checkpoint.reset();

  const nn::GptConfig& model = job.model();
  const Index tokens = job.recipe.steps * tokens_in_step();
  note(fmt::format("Model: {} with {}, {} layers of width {}, {} parameters", model.arch,
                   nn::Variant(model.ffn).name(), model.layers, model.dim, count_text(real(trainee_.parameters))));
  note(fmt::format(
      "Run:   {} steps of {} tokens ({:.2g} epochs) with {}, in {} on {}, needing about {}", job.recipe.steps,
      tokens_in_step(), real(tokens) / real(job.corpus.train.size()), job.recipe.optimizer, job.common.dtype,
      job.common.device == "cpu" ? fmt::format("{} CPU threads with {}", cpu::threads(), GRADUS_ISA) : "the GPU",
      detail::byte_size(job.memory_bytes)));
  if (job.processes.count > 1) {
    note(fmt::format("       Each of {} such processes takes {} passes of {} sequences in a step",
                     job.processes.count, job.recipe.accumulate / job.processes.count, job.recipe.batch));
  }
  if (step_ < job.recipe.steps) validate_if_due();
  progress_.emplace("step", step_, job.recipe.steps);
  if (job.profile) profiler_.emplace(trainee_.synchronize);
  since_step_ = {};
}

bool Run::goes_on() const {
  const bool reached_stop = job_.stop_after > 0 && step_ >= job_.stop_after;
  return step_ < job_.recipe.steps && !reached_stop && signal_number_ == 0;
}

bool Run::must_stop() {
  signal_number_ = static_cast<int>(-job_.processes.least(-StopRequest::signal_number()));
  return signal_number_ != 0;
}

void Run::finish_step(const train::StepResult& result) {
  training_seconds_ += since_step_.seconds();
  if (profiler_) profiler_->lap("optimizer");
  const detail::Unobserved between_steps;
  if (!result.was_applied) {
    std::string cause;
    trainee_.repeat_failed_step(step_, [&](detail::FunctionRef<> passes) { cause = cause_of_non_finite(passes); });
    throw Failure(
        fmt::format("step {} gave a loss of {:.4g} and a gradient norm of {:.4g}, so it was not applied; {} keeps "
                    "the checkpoint of step {}. Try a lower --lr or a longer --warmup\n{}",
                    step_ + 1, result.loss, result.gradient_norm, job_.folder.path().string(), saved_step_, cause));
  }
  const double lr = job_.recipe.peak_lr() * job_.recipe.schedule()(step_++);
  smooth_loss_ += (result.loss - smooth_loss_) / std::min(real(step_), 10.0);
  log({{"loss", result.loss}, {"lr", lr}, {"grad_norm", result.gradient_norm}});
  progress_->update(step_, fmt::format("loss {:.4f}  {} tokens/s", smooth_loss_, count_text(tokens_per_second())));

  const Index eval_every = job_.eval_every > 0 ? job_.eval_every : std::max<Index>(job_.recipe.steps / 10, 50);
  validation_is_due_ = step_ % eval_every == 0 || step_ == job_.recipe.steps;
  if (step_ < job_.recipe.steps) {
    validate_if_due();
    if (is_time_to_save()) save();
  }
  must_stop();
  if (profiler_) profiler_->skip();
  since_step_ = {};
}

void Run::log(std::initializer_list<std::pair<const char*, double>> values) {
  if (metrics_) metrics_->add(step_, values);
}

void Run::validate_if_due() {
  const std::optional<train::Score> score = validation_is_due_ ? validate(job_.eval_tokens) : std::nullopt;
  if (!score) return;
  validation_is_due_ = false;
  log({{"val_loss", score->loss()}});
  note(fmt::format("step {}/{}  loss {:.4f}  validation loss {:.4f}", step_, job_.recipe.steps, smooth_loss_,
                   score->loss()));
}

std::optional<train::Score> Run::validate(Index most_tokens, bool may_stop) {
  struct Stopped {};
  const train::EvaluateOptions options{.batch = job_.recipe.batch, .most_tokens = most_tokens};
  train::EvaluateOptions own = options;
  own.part = job_.processes.rank;
  own.parts = job_.processes.count;
  own.on_progress = [may_stop](const train::Score& /*so_far*/) {
    if (may_stop && StopRequest::signal_number() != 0) throw Stopped{};
  };
  std::optional<train::Score> share;
  try {
    share = trainee_.validate(own);
  } catch (const Stopped&) {  // The other processes hear of it below.
  }
  if (may_stop && must_stop()) return std::nullopt;
  const std::vector<double> sums = job_.processes.sum({share->nats, real(share->tokens)});
  const train::Score score{sums[0], static_cast<Index>(sums[1])};
  if (std::isfinite(score.loss())) return score;
  throw Failure(fmt::format(
      "the validation loss after step {} is {}; {} keeps the checkpoint of step {}. Try a lower --lr\n{}", step_,
      score.loss(), job_.folder.path().string(), saved_step_,
      cause_of_non_finite([&] { trainee_.validate(options); })));
}

std::string Run::cause_of_non_finite(detail::FunctionRef<> work) const {
  const auto anomaly = check::find_anomaly(work, trainee_.parameter_names());
  return anomaly ? fmt::format("The cause is {}", anomaly->reason())
                 : "No op made a NaN or an infinity, so finite values overflowed as they were summed up";
}

bool Run::is_time_to_save() const {
  if (job_.save_every > 0) return step_ % job_.save_every == 0;
  const bool is_due = !job_.processes.leads() || since_save_.seconds() > std::max(60.0, 50 * save_seconds_);
  return job_.processes.least(is_due ? 1 : 0) == 1;
}

void Run::save() {
  const Stopwatch clock;
  // A finite step can still leave weights that overflow, and they must not replace a good checkpoint.
  if (step_ > 0) validate(1, false);
  if (!trainee_.is_in_step()) {
    throw Failure(
        fmt::format("the processes' weights differ after step {}; run them all on one kind of CPU or GPU", step_));
  }
  if (step_ > saved_step_) previous_saved_step_ = std::exchange(saved_step_, step_);
  if (!job_.processes.leads()) return;
  trainee_.save_checkpoint(step_, previous_saved_step_,
                           {{"step", std::to_string(step_)},
                            {"train_loss", fmt::format("{}", smooth_loss_)},
                            {"metrics_bytes", std::to_string(metrics_->sync())},
                            {"validation_is_due", validation_is_due_ ? "true" : "false"},
                            {"reading", job_.reads_as_first_release() ? "1" : "2"},
                            {"settings", job_.to_toml()},
                            {"tokenizer", job_.tokenizer ? job_.tokenizer->to_json() : ""},
                            {"data", job_.data_fingerprint}});
  trainee_.save_model();
  save_seconds_ = clock.seconds();
  since_save_ = {};
}

void Run::finish() {
  progress_.reset();
  if (profiler_ && step_ > first_step_) note(profiler_->table(step_ - first_step_));
  profiler_.reset();
  const bool is_complete = step_ == job_.recipe.steps;
  if (is_complete) trainee_.conclude();
  const std::optional<train::Score> score = signal_number_ == 0 ? validate(0) : std::nullopt;
  // A run of 0 steps has nothing else in its log.
  const bool logs_score = is_complete && score && (validation_is_due_ || (metrics_ && metrics_->sync() == 0));
  if (logs_score) log({{"val_loss", score->loss()}});
  const bool was_due = std::exchange(validation_is_due_, validation_is_due_ && !logs_score);
  if (step_ > saved_step_ || was_due != validation_is_due_) save();
  if (job_.processes.leads()) report(score);
  if (!is_complete || !score)
    note(fmt::format("Stopped and saved. To go on: train_gpt --resume --out {}", job_.folder.path().string()));
  if (!score) throw Exit{128 + signal_number_};
}

std::optional<std::string> Run::sample() const {
  if (!job_.tokenizer || job_.sample_tokens == 0) return std::nullopt;
  return job_.tokenizer->decode(trainee_.sample(job_.tokenizer->encode("\n"), job_.sample_tokens));
}

double Run::tokens_per_second() const {
  return step_ == first_step_ ? 0 : real((step_ - first_step_) * tokens_in_step()) / training_seconds_;
}

void Run::report(const std::optional<train::Score>& score) const {
  const std::optional<std::string> text = score ? sample() : std::nullopt;
  const double loss = score ? score->loss() : NAN;
  const double bits = score && job_.tokenizer
                          ? score->bits_per_byte(train::scored_bytes(job_.corpus.validation, *job_.tokenizer))
                          : NAN;
  if (job_.common.json) {
    print_json({{"steps", step_},
                {"tokens", step_ * tokens_in_step()},
                {"parameters", trainee_.parameters},
                {"train_loss", step_ > 0 ? smooth_loss_ : NAN},
                {"val_loss", loss},
                {"val_bits_per_byte", bits},
                {"tokens_per_s", tokens_per_second()},
                {"seconds", job_.clock.seconds()},
                {"device", job_.common.device},
                {"dtype", job_.common.dtype},
                {"complete", step_ == job_.recipe.steps && score},
                {"run", job_.folder.path().string()},
                {"sample", text ? Json(*text) : Json()}});
  } else if (score) {
    if (text) print(fmt::format("--- sample ---\n{}\n--------------\n", *text));
    print(fmt::format("Validation loss {:.4f}{} after {} steps, in {} at {} tokens/s\nThe model is in {}\n", loss,
                      std::isfinite(bits) ? fmt::format(" ({:.3f} bits a byte)", bits) : "", step_,
                      duration_text(job_.clock.seconds()), count_text(tokens_per_second()),
                      job_.folder.model().string()));
  }
}

}  // namespace gradus::apps
