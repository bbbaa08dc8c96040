#pragma once

// train_gpt's command line: where the run is, and whether it starts afresh, from a model or from a checkpoint.

#include <optional>
#include <string>

#include "common/settings/setup.hpp"
#include "gradus/train/processes.hpp"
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

  train::Processes& processes;
  std::string init;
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
  void find_initial_model();
  std::optional<data::Tokenizer> choose_tokenizer(const data::Sources& sources) const override;

  std::string out_;
  bool resume_ = false, overwrite_ = false;
  bool has_found_run_ = false;
  std::optional<detail::StagedFiles> staged_;
  std::optional<nn::GptConfig> init_config_;
  Settings stored_;  // The checkpoint's
};

}  // namespace gradus::apps
