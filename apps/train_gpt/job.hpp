#pragma once

// train_gpt's command line: where the run is, and whether it starts afresh, from a model or from a checkpoint.

#include <optional>
#include <string>

#include "common/settings/setup.hpp"
#include "gradus/data/packing.hpp"
#include "gradus/train/parallel/processes.hpp"
#include "gradus/train/run_folder.hpp"

namespace gradus::apps {

/// What train_gpt was asked to do. All input is read and checked before the run folder is touched.
class Job final : public Setup {
 public:
  Job(int count, const char* const* arguments, train::Processes& group);

  /// Fills in the defaults, and checks the result against the stored model and the checkpoint.
  void resolve_config(nn::GptConfig (*resolve)(const nn::GptConfig&));

  /// Once all processes have the same job, the leader locks the folder and writes config.toml.
  void open_folder();

  /// Where to save. A new run starts in a hidden folder, so that an older one stays whole until `commit_new_run`.
  train::RunFolder target() const { return train::RunFolder(staged_ ? staged_->path() : folder.path()); }
  bool is_staged() const { return staged_.has_value(); }
  void commit_new_run();

  Rng rng(std::string_view purpose) const { return Rng{static_cast<std::uint64_t>(common.seed)}.stream(purpose); }

  /// `model()` has the length of the training sequences as its context, and this has the model's own.
  nn::GptConfig whole_model() const;

  /// What a saved model holds beside its weights, after so many steps.
  io::ModelExtras extras_at(Index step) const;

  /// The folders that may hold the frozen weights of a resumed run.
  std::vector<io::Path> homes_of_frozen_weights() const;

  /// --init as a path, or as a name on the hub with @COMMIT.
  std::string base_name() const;

  /// The type that --save-dtype rounds the weights to, as safetensors spells it; or empty.
  std::string rounded_dtype() const { return save_dtype_ == "bf16" ? "BF16" : (save_dtype_ == "f16" ? "F16" : ""); }
  /// Whether the saved model computes otherwise than the one in training. In bf16, merged LoRA is rounded too.
  bool saves_another_model() const { return !rounded_dtype().empty() || (lora && common.dtype == "bf16"); }

  /// The seconds that --minutes leaves for the steps and the validations; nothing if the steps are settled.
  std::optional<double> seconds_left() const;
  void set_steps(Index steps);
  bool has_flag(const std::string& name) const { return flags_.given(name); }

  /// Whether the model after this step may be kept as the best one.
  bool may_keep(Index step) const;

  /// The rows of a run on prompts and completions.
  std::optional<data::PackedExamples> training_rows, validation_rows;

  train::Processes& processes;
  std::string init;
  std::optional<io::ModelSource> source;  ///< Of `init`
  std::optional<nn::LoraOptions> lora;
  std::string adapter;  ///< The folder that LoRA starts from, if any
  std::vector<std::string> frozen;
  bool writes_tensorboard = false;
  bool converts = false;  ///< The SwiGLU layers of `init` become DSMFN, whose mask is still to be learned.
  bool profile = false;
  Index stop_after = 0, sample_tokens = 300;

  train::RunFolder folder{""};
  std::optional<train::Checkpoint> checkpoint;  ///< Where a resumed run continues

 private:
  void declare_run_flags();
  void find_folder();
  void find_checkpoint();
  void claim_numbered_folder();
  void update_config(const std::string& text) const;
  void require_same_data() const;
  void declare_tuning_flags();
  void find_initial_model();
  void choose_rates_for_tuning();
  void find_source();
  void resolve_lora();
  void pack_examples();
  void require_sound_target() const;
  void require_own_base() const;
  std::optional<ChosenTokenizer> choose_tokenizer(const data::Sources& sources) const override;

  std::string out_, save_dtype_ = "auto", keep_ = "best";
  Index max_context_ = 0, lora_rank_ = 0;
  double lora_alpha_ = 0, minutes_ = 0;
  std::vector<std::string> lora_targets_;
  bool resume_ = false, overwrite_ = false, truncates_ = false;
  std::string source_template_;
  bool has_found_run_ = false, has_own_generation_config_ = true;
  std::optional<detail::StagedFiles> staged_;
  std::optional<nn::GptConfig> init_config_;
  Settings stored_;  // The checkpoint's
};

}  // namespace gradus::apps
