#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gradus/train/memory.hpp"
#include "gradus/train/run_folder.hpp"
#include "support/inputs.hpp"
#include "support/model_flags.hpp"
#include "support/program.hpp"

namespace gradus::apps {

/// What train_gpt was asked to do. All input is read and checked before the run folder is touched.
class Job {
 public:
  Job(int count, const char* const* arguments);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Makes every open choice, and checks the result against the stored model and the checkpoint.
  void settle(nn::GptConfig (*resolve)(const nn::GptConfig&));

  /// Divides a step into passes. Throws, with advice, if they cannot fit in `limit` bytes.
  void plan_passes(const train::MemoryNeed& need, Index limit);

  /// Makes the folder ready for a new run, and writes config.toml.
  void open_folder();

  /// Enough to repeat the run.
  std::string to_toml() const;

  const nn::GptConfig& model() const { return model_.config; }
  Rng rng(std::string_view purpose) const { return Rng{static_cast<std::uint64_t>(common.seed)}.stream(purpose); }

  Stopwatch clock;
  CommonFlags common;
  train::Recipe recipe;
  std::string init;
  bool converts = false;  ///< The SwiGLU layers of `init` become DSMFN, whose mask is still to be learned.
  bool no_graph = false, profile = false;
  Index eval_every = 0, eval_tokens = 16384, save_every = 0, stop_after = 0, sample_tokens = 300;

  std::optional<data::Tokenizer> tokenizer;
  data::Corpus corpus;
  std::string data_fingerprint;
  double memory_bytes = 0;
  train::RunFolder folder{""};
  std::optional<train::Checkpoint> checkpoint;  ///< Where a resumed run continues

 private:
  void declare_flags();
  void find_folder();
  void find_checkpoint();
  void find_initial_model();
  void choose_tokenizer(const data::Sources& sources);
  void read_data();
  void require_same_as(const Settings& stored, const std::string& owner) const;

  Flags flags_;
  ModelFlags model_;
  InputFlags inputs_;
  std::vector<std::string> data_, val_;
  std::string out_, preset_, tokenizer_name_;
  Index vocab_ = 0, step_tokens_ = 0;
  bool resume_ = false, overwrite_ = false, uses_own_sources_ = false;
  std::optional<nn::GptConfig> init_config_;
  std::optional<Index> val_tokens_;
};

}  // namespace gradus::apps
