#pragma once

// Fills the settings from their flags, reads the corpus that they name, and writes them back as config.toml.

#include <optional>
#include <string>
#include <vector>

#include "common/settings/memory.hpp"
#include "common/settings/presets.hpp"
#include "common/settings/settings.hpp"
#include "gradus/io/model_folder.hpp"

namespace gradus::apps {

/// What train_gpt and compare_ffn share.
class Setup : public TrainingSettings {
 public:
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;
  virtual ~Setup() = default;

  /// Divides a step into passes. Throws, with advice, if they cannot fit in `limit` bytes. Afterwards
  /// `recipe.accumulate` counts the passes of all processes.
  void plan_passes(train::MemoryNeed need, Index limit);

  /// Enough to repeat the work.
  virtual std::string to_toml() const;
  /// The same without absolute paths, for a page that is shared.
  std::string to_shareable_toml() const;

  /// The tokenizer and how the model was trained, as a saved model holds them.
  io::ModelExtras model_extras() const;

  const nn::GptConfig& model() const { return model_flags.config; }

  Stopwatch clock;
  std::optional<data::Tokenizer> tokenizer;
  data::Corpus corpus;
  /// Set if the data are prompts and completions. Then `corpus` holds their tokens.
  std::optional<data::Examples> training_examples, validation_examples;
  std::string data_fingerprint;
  double memory_bytes = 0;

 protected:
  explicit Setup(Flags flags, Index processes = 1, std::map<std::string, std::string> named_flags = presets());

  /// Call it after declaring the program's own flags.
  void parse(int count, const char* const* arguments, ModelFlags::Scope scope = ModelFlags::kAll);

  /// The first and the last part of `parse`, for settings that come from elsewhere.
  void declare_flags(ModelFlags::Scope scope);
  void apply_preset(ModelFlags::Scope scope = ModelFlags::kAll);

  /// Sets what --size stands for, where no flag does.
  void apply_size();

  virtual std::optional<ChosenTokenizer> choose_tokenizer(const data::Sources& sources) const;
  void read_data();
  /// In place of `read_data`, if `other` has read the same.
  void take_data_of(const Setup& other);

  /// Without --steps, shortens the run to so many passes over the data, but not below `fewest_steps`.
  void fit_steps_to_data(double epochs = 8, Index fewest_steps = 50);

  /// Fills in the defaults that depend on other settings.
  void resolve_recipe(bool is_new_model = true);

  /// Makes the paths absolute, and gives the text of config.toml in `folder`. A run on the default corpus keeps a
  /// copy of it as its --data. That goes into `staging`, from where it will move to `folder`.
  std::string config_text(const io::Path& folder, const io::Path& staging, const std::string& program);

  /// Throws if that copy would replace a file of the user's.
  void require_room_for_corpus(const io::Path& folder) const;

  /// Sets the flags that have no value yet from the config.toml of a run that is resumed.
  void apply_stored_config(const io::Path& config);

  Settings with_omitted_defaults(Settings settings) const;

  /// Throws if a flag differs from what `owner` has stored.
  void require_same_as(const Settings& stored, const std::string& owner) const;

  /// Flags that say what to do this time, and are no part of the run.
  static bool is_per_invocation(const std::string& name);

  /// Flags that a resumed run may change. The data may move, since its fingerprint is compared.
  static bool may_change(const std::string& name);

  /// How the steps of the run that is being resumed were divided.
  struct StoredBatching {
    Index batch, accumulate;
    std::string owner;
  };

  Flags flags_;
  std::optional<StoredBatching> stored_batching_;

 private:
  void declare_training_flags();
  void note_unused_flags() const;
  double tokens_in_step() const;
  void resolve_vocabulary();
  void read_text(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                 const std::optional<ChosenTokenizer>& chosen);
  void read_examples(const data::Sources& sources, const std::optional<data::Sources>& held_out);

  Index processes_;
  bool has_start_tokens_ = false;
  std::map<std::string, std::string> presets_;
};

}  // namespace gradus::apps
