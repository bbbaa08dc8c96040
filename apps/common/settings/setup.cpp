#include "common/settings/setup.hpp"

#include <set>

#include "common/cli/stored_config.hpp"
#include "common/cli/toml.hpp"
#include "common/embedded.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/own_files.hpp"

namespace gradus::apps {

bool Setup::is_per_invocation(const std::string& name) {
  return std::set<std::string>{"json",      "threads",    "device",       "preset",   "out",     "resume",
                               "overwrite", "stop-after", "memory-limit", "no-graph", "profile", "step-tokens",
                               "jobs",      "estimate",   "size",         "minutes"}
      .contains(name);
}

bool Setup::may_change(const std::string& name) {
  return std::set<std::string>{"data",          "val",
                               "tokenizer",     "encoding",
                               "init",          "batch",
                               "accumulate",    "eval-every",
                               "eval-tokens",   "save-every",
                               "sample-tokens", "recompute",
                               "tf32",          "attention-kernel",
                               "text-field",    "step-tokens",
                               "token-bits",    "adapter",
                               "save-dtype",    "tensorboard",
                               "prompt-field",  "completion-field",
                               "format",        "splits",
                               "keep",          "data-rules"}
      .contains(name);
}

io::ModelExtras Setup::model_extras() const {
  io::ModelExtras extras =
      tokenizer ? io::ModelExtras{tokenizer->end_of_text(), tokenizer->model_files()} : io::ModelExtras{};
  const bool is_raw = training_examples && tokenizer->chat_template() == nullptr;
  extras.config = ModelUsage{has_start_tokens_, model().context, common.dtype, is_raw}.to_json();
  return extras;
}

double Setup::tokens_in_step() const {
  const Index sequences =
      (recipe.batch == 0 ? train::Recipe{}.batch : recipe.batch) * recipe.accumulate * processes_;
  return step_tokens > 0 ? static_cast<double>(step_tokens)
                         : static_cast<double>(sequences) * static_cast<double>(model().context);
}

void Setup::fit_steps_to_data(double epochs, Index fewest_steps) {
  if (flags_.given("steps")) return;
  const double fitting = std::ceil(epochs * static_cast<double>(corpus.train.size()) / tokens_in_step());
  if (fitting >= static_cast<double>(recipe.steps)) return;
  recipe.steps = std::max(static_cast<Index>(fitting), std::min(fewest_steps, recipe.steps));
  if (eval_every == 0) eval_every = detail::ceil_div(recipe.steps, 10);
}

void Setup::resolve_recipe(bool is_new_model) {
  // Where the output layer has 4 times the blocks' 12·layers·dim² weights. Elsewhere no gain has been measured.
  const bool gains =
      is_new_model && !training_examples && vocab >= std::max<Index>(48 * model().layers * model().dim, 16384);
  recipe.sampled_classes = *(sampled_classes = sampled_classes.value_or(gains ? 2048 : 0));
  require(recipe.sampled_classes % 64 == 0 && recipe.sampled_classes < vocab, "flags",
          "--sampled-classes must be a multiple of 64, below the {} ids; got {}", vocab, recipe.sampled_classes);
  require(recipe.sampled_classes == 0 || !training_examples, "flags", "--sampled-classes is for plain text");
  if (const auto own = detail::rule_defaults(recipe.optimizer)) {
    if (!flags_.given("momentum")) recipe.momentum = own->momentum.value_or(recipe.momentum);
    if (!flags_.given("beta2")) recipe.beta2 = own->beta2.value_or(recipe.beta2);
  }
  recipe.lr = recipe.peak_lr();
  recipe.weight_decay = recipe.decay_of_weights();
  recipe.warmup = recipe.schedule().warmup;
}

Settings Setup::with_omitted_defaults(Settings settings) const {
  for (const Flag& flag : flags_.all()) {
    if (!flag.omits_default || settings.contains(flag.name)) continue;
    settings[flag.name] =
        flag.usual ? parse_toml("value = " + *flag.usual, "the flags").at("value") : std::vector<std::string>{};
  }
  return settings;
}

void Setup::require_same_as(const Settings& stored, const std::string& owner) const {
  const auto words = [](const std::vector<std::string>& values) {
    std::string text;
    for (const std::string& value : values) text += (text.empty() ? "" : " ") + value;
    return text.empty() ? "none" : text;
  };
  Settings current = with_omitted_defaults(migrated(parse_toml(to_toml(), "the flags"), "the flags", false));
  for (const auto& [name, values] : stored) {
    const std::string value = words(current[name]);
    const std::string& origin = flags_.find(name).origin;
    require(value == words(values), "flags", "{}--{} {} conflicts with {}, which has {}; {}",
            origin.empty() ? "" : origin + ": ", name, value, owner, words(values),
            origin.empty() ? "leave that flag out" : "change it back");
  }
}

void Setup::apply_stored_config(const io::Path& config) {
  const Settings settings = read_config(config, true);
  for (const char* name : {"out", "resume", "overwrite", "preset"}) {
    require(!settings.contains(name), "flags", "{}: '{}' cannot be set here for --resume; remove it",
            config.string(), name);
  }
  flags_.reopen_preset("context");  // The run may have widened it for its examples.
  flags_.apply(settings, config);
}

void Setup::require_room_for_corpus(const io::Path& folder) const {
  if (data_paths.empty()) detail::require_replaceable(folder / "corpus.txt", detail::is_default_corpus);
}

std::string Setup::config_text(const io::Path& folder, const io::Path& staging, const std::string& program) {
  if (data_paths.empty()) {
    require_room_for_corpus(folder);
    io::write_file(staging / "corpus.txt", embedded::default_corpus());
    data_paths = {(folder / "corpus.txt").string()};
  }
  for (std::string& path : data_paths) make_absolute(path);
  for (std::string& path : validation_paths) make_absolute(path);
  if (std::filesystem::exists(tokenizer_name) && tokenizer_name != "bytes") make_absolute(tokenizer_name);
  return config_heading(program, folder) + to_toml();
}

std::string Setup::to_toml() const {
  std::string text = kSettingsFormatLine;
  for (const Flag& flag : flags_.all()) {
    const auto value = flag.to_toml();
    // It wins over --accumulate, and keeps the update the same on any number of processes.
    if (flag.name == "step-tokens" && processes_ > 1)
      text += fmt::format("step-tokens = {}\n", recipe.sequences_in_step() * model().context);
    if (flag.omits_default && value == flag.usual) continue;
    if (value && value != "\"\"" && !is_per_invocation(flag.name))
      text += fmt::format("{} = {}\n", flag.name, *value);
  }
  return text;
}

std::string Setup::to_shareable_toml() const {
  std::string text = to_toml();
  for (const auto& paths : {data_paths, validation_paths, {tokenizer_name}}) {
    for (const std::string& path : paths)
      text = detail::replace_all(text, toml_string(path), toml_string(io::shareable_path(path)));
  }
  return text;
}

}  // namespace gradus::apps
