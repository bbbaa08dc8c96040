#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/cli/program.hpp"
#include "common/settings/model_flags.hpp"
#include "common/sources/inputs.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/train/memory.hpp"

namespace gradus::apps {

/// A model, a recipe and a corpus, as flags describe them. It is what train_gpt and compare_ffn share.
class Setup {
 public:
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;
  virtual ~Setup() = default;

  /// Divides a step into passes. Throws, with advice, if they cannot fit in `limit` bytes. Afterwards
  /// `recipe.accumulate` counts the passes of all processes.
  void plan_passes(const train::MemoryNeed& need, Index limit);

  /// Enough to repeat the work.
  std::string to_toml() const;

  /// The tokenizer, as a saved model holds it.
  io::ModelExtras model_extras() const;

  bool reads_as_first_release() const { return inputs_.reads_as_first_release; }
  const nn::GptConfig& model() const { return model_.config; }

  Stopwatch clock;
  CommonFlags common;
  train::Recipe recipe;
  bool no_graph = false;
  Index eval_every = 0, eval_tokens = 16384, save_every = 0;

  std::optional<data::Tokenizer> tokenizer;
  data::Corpus corpus;
  std::string data_fingerprint;
  double memory_bytes = 0;

 protected:
  explicit Setup(Flags flags, Index processes = 1);

  /// Call it after declaring the program's own flags.
  void parse(int count, const char* const* arguments, ModelFlags::Scope scope = ModelFlags::kAll);

  virtual std::optional<data::Tokenizer> choose_tokenizer(const data::Sources& sources) const;
  void read_data();

  /// Fills in what the recipe left open.
  void settle_recipe();

  /// Makes the paths absolute, and gives the text of config.toml in `folder`. A run on the default corpus keeps a
  /// copy of it, since a later build has other sources. That goes into `staging`, from where it will move to
  /// `folder`.
  std::string settle_config(const io::Path& folder, const io::Path& staging, const std::string& program);

  /// Throws if that copy would replace a file of the user's.
  void require_room_for_corpus(const io::Path& folder) const;

  /// Sets the flags that have no value yet from the config.toml of a run that is resumed.
  void apply_stored_config(const io::Path& config);

  /// Throws if a flag differs from what `owner` has stored.
  void require_same_as(const Settings& stored, const std::string& owner) const;

  /// Flags that say what to do this time, and are no part of the run.
  static bool is_momentary(const std::string& name);

  /// Flags that a resumed run may change. The data may move, since its fingerprint is compared.
  static bool may_change(const std::string& name);

  /// How the steps of the run that is being resumed were divided.
  struct EarlierPasses {
    Index batch, accumulate;
    std::string owner;
  };

  Flags flags_;
  ModelFlags model_;
  std::vector<std::string> data_;
  std::string tokenizer_name_;
  InputFlags inputs_;
  std::optional<EarlierPasses> earlier_passes_;

 private:
  void declare_training_flags();
  void note_unused_flags() const;
  void settle_vocabulary();

  std::vector<std::string> val_;
  std::string preset_;
  Index processes_, vocab_ = 0, step_tokens_ = 0;
  std::optional<Index> val_tokens_;
};

}  // namespace gradus::apps
