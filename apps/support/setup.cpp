#include "support/setup.hpp"

#include <set>

#include "gradus/io/atomic_file.hpp"
#include "support/embedded.hpp"
#include "support/stored_model.hpp"
#include "support/toml.hpp"

namespace gradus::apps {

namespace {

/// Flags that say what to do this time, and are no part of the run.
bool is_momentary(const std::string& name) {
  return std::set<std::string>{"json",    "threads",     "device",     "preset",       "out",
                               "resume",  "overwrite",   "stop-after", "memory-limit", "no-graph",
                               "profile", "step-tokens", "jobs",       "estimate"}
      .contains(name);
}

data::Sources sources_of(const std::vector<std::string>& paths) {
  return data::Sources::find({paths.begin(), paths.end()});
}

}  // namespace

void make_absolute(std::string& path) {
  if (!path.empty()) path = std::filesystem::absolute(path).lexically_normal().string();
}

bool Setup::may_change(const std::string& name) {
  return std::set<std::string>{"data",          "val",        "tokenizer",  "encoding",    "init",
                               "batch",         "accumulate", "eval-every", "eval-tokens", "save-every",
                               "sample-tokens", "recompute",  "tf32",       "text-field",  "step-tokens"}
      .contains(name);
}

std::optional<data::Tokenizer> Setup::choose_tokenizer(const data::Sources& sources) const {
  if (!tokenizer_name_.empty()) {
    return data_.empty() ? InputFlags().tokenizer_for_text(tokenizer_name_, embedded::own_sources())
                         : inputs_.tokenizer(tokenizer_name_, sources.texts);
  }
  if (sources.tokenizer) return named_tokenizer(*sources.tokenizer);
  if (sources.token_files.empty() && sources.validation_token_files.empty()) return named_tokenizer("bytes");
  return std::nullopt;
}

void Setup::read_data() {
  const data::Sources sources = sources_of(data_);
  const auto held_out = val_.empty() ? std::nullopt : std::optional(sources_of(val_));
  tokenizer = choose_tokenizer(sources);
  if (!tokenizer) {
    require(vocab_ > 0, "flags",
            "{} comes without a tokenizer; name it with --tokenizer, or give the number of ids "
            "with --vocab (50257 for GPT-2's)",
            data_.front());
  } else {
    require(vocab_ == 0 || vocab_ >= tokenizer->size(), "flags",
            "--vocab must be at least the tokenizer's {} ids; got {}", tokenizer->size(), vocab_);
    if (vocab_ == 0) vocab_ = tokenizer->size();
  }
  model_.config.vocab = vocab_;

  if (data_.empty()) {
    require(tokenizer.has_value(), "flags", "the model has no tokenizer, so --data must name token files");
    const auto all = apps::tokenize_text(embedded::own_sources(), *tokenizer, "Gradus's own source code");
    corpus = held_out ? data::Corpus{all, inputs_.read_tokens(*held_out, tokenizer)} : data::split_corpus(all);
  } else {
    corpus = inputs_.read_corpus(sources, held_out, tokenizer);
  }
  // FineWeb's validation file alone has 100M tokens.
  const Index most = val_tokens_.value_or(held_out ? 0 : Index{1} << 20);
  if (most > 0 && most < corpus.validation.size()) corpus.validation = corpus.validation.slice(0, most);

  const data::TokenStream &train = corpus.train, &validation = corpus.validation;
  const bool was_split = !held_out && sources.validation_token_files.empty();
  const Index context = model().context;
  if (was_split) {
    require(train.size() > context && validation.size() >= 2, "flags",
            "{} has {} tokens, but --context {} needs at least {} to train on and 2 more, of the last tenth, to "
            "validate; "
            "add text or lower --context",
            train.name(), train.size() + validation.size(), context, context + 1);
  }
  require(train.size() > context, "flags",
          "{} has {} tokens, but --context {} needs at least {}; add text or lower --context", train.name(),
          train.size(), context, context + 1);
  require(validation.size() >= 2, "flags", "{} has {} tokens, but validation needs at least 2", validation.name(),
          validation.size());
  data_fingerprint = train.verify(vocab_);
  data_fingerprint += "-" + validation.verify(vocab_);
}

io::ModelExtras Setup::model_extras() const {
  return tokenizer ? io::ModelExtras{tokenizer->end_of_text(), tokenizer->model_files()} : io::ModelExtras{};
}

void Setup::settle_recipe() {
  recipe.lr = recipe.peak_lr();
  recipe.weight_decay = recipe.decay_of_weights();
  recipe.warmup = recipe.schedule().warmup;
}

void Setup::require_same_as(const Settings& stored, const std::string& owner) const {
  const Settings current = parse_toml(to_toml(), "the flags");
  for (const auto& [name, values] : stored) {
    const std::string& value = current.at(name).at(0);
    require(value == values.at(0), "flags", "--{} {} conflicts with {}, which has {}; leave that flag out", name,
            value, owner, values.at(0));
  }
}

void Setup::write_config(const io::Path& folder, const std::string& program) {
  if (data_.empty()) {  // A later build has other sources.
    data_ = {(folder / "corpus.txt").string()};
    io::write_file(data_.front(), embedded::own_sources());
  }
  for (std::string& path : data_) make_absolute(path);
  for (std::string& path : val_) make_absolute(path);
  if (std::filesystem::exists(tokenizer_name_) && tokenizer_name_ != "bytes") make_absolute(tokenizer_name_);
  io::write_file(folder / "config.toml",
                 fmt::format("# To repeat this run: {} --config config.toml\n{}", program, to_toml()));
}

std::string Setup::to_toml() const {
  std::string text;
  for (const Flag& flag : flags_.all()) {
    const auto value = flag.to_toml();
    // It wins over --accumulate, and keeps the update the same on any number of processes.
    if (flag.name == "step-tokens" && processes_ > 1)
      text += fmt::format("step-tokens = {}\n", recipe.sequences_in_step() * model().context);
    if (value && value != "\"\"" && !is_momentary(flag.name)) text += fmt::format("{} = {}\n", flag.name, *value);
  }
  return text;
}

}  // namespace gradus::apps
