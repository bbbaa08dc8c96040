#include "support/job.hpp"

#include <set>

#include "gradus/io/model_config.hpp"
#include "support/embedded.hpp"
#include "support/presets.hpp"
#include "support/stored_model.hpp"
#include "support/toml.hpp"

namespace gradus::apps {

namespace {

constexpr const char* kExamples = R"(  train_gpt --data book.txt --out runs/book
  train_gpt --data texts/ --ffn swiglu --layers 6 --dim 256 --steps 5000
  train_gpt --out runs/book --resume)";

/// Flags that say what to do this time, and are no part of the run.
bool is_momentary(const std::string& name) {
  return std::set<std::string>{"json",      "threads",    "device",       "preset",   "out",     "resume",
                               "overwrite", "stop-after", "memory-limit", "no-graph", "profile", "step-tokens"}
      .contains(name);
}

/// Flags that a resumed run may change. The data may move, since its fingerprint is compared.
bool may_change(const std::string& name) {
  return std::set<std::string>{"data",          "val",        "tokenizer",  "encoding",    "init",
                               "batch",         "accumulate", "eval-every", "eval-tokens", "save-every",
                               "sample-tokens", "recompute",  "tf32",       "text-field"}
      .contains(name);
}

io::Path numbered_run(Index number) { return fmt::format("runs/run-{}", number); }

/// The highest N of any runs/run-N, or 0.
Index latest_run_number() {
  Index latest = 0;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator("runs", missing)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("run-")) latest = std::max<Index>(latest, std::strtol(name.c_str() + 4, nullptr, 10));
  }
  return latest;
}

data::Sources sources_of(const std::vector<std::string>& paths) {
  return data::Sources::find({paths.begin(), paths.end()});
}

Settings settings_of(const nn::GptConfig& stored) {
  Settings settings = ModelFlags::settings_of(stored);
  settings["vocab"] = {std::to_string(stored.vocab)};
  return settings;
}

/// So that config.toml works from any folder.
void make_absolute(std::string& path) {
  if (!path.empty()) path = std::filesystem::absolute(path).lexically_normal().string();
}

}  // namespace

Job::Job(int count, const char* const* arguments) : flags_("train_gpt", "Train a GPT on text.", kExamples) {
  declare_flags();
  flags_.parse(count, arguments);
  if (!preset_.empty()) flags_.apply(parse_toml(presets().at(preset_), preset_), "the preset " + preset_);
  find_folder();
  if (resume_) find_checkpoint();
  require(!converts || !init.empty(), "flags", "--convert needs a model to convert; name it with --init");
  if (!init.empty() && !checkpoint) find_initial_model();
  model_.gather();
  read_data();
}

void Job::find_folder() {
  require(!(resume_ && overwrite_), "flags", "--resume and --overwrite exclude each other");
  if (out_.empty()) {
    const Index latest = latest_run_number();
    require(!resume_ || latest > 0, "flags", "there is no runs/run-N to resume; name the run with --out");
    out_ = numbered_run(resume_ ? latest : latest + 1).string();
  }
  const bool exists = std::filesystem::exists(out_);
  require(!exists || std::filesystem::is_directory(out_), "flags", "--out must be a folder, and {} is a file",
          out_);
  folder = train::RunFolder(out_);
  if (exists) folder.lock();
  require(resume_ || overwrite_ || !folder.holds_run(), "flags",
          "{} already holds a run; continue it with --resume, replace it with --overwrite, or choose another --out",
          out_);
}

void Job::find_checkpoint() {
  checkpoint = folder.newest_checkpoint(
      [](const Error& error) { note(fmt::format("{}; trying the one before it", error.reason())); });
  if (checkpoint) {
    const std::string origin = checkpoint->path().string();
    flags_.apply(parse_toml(checkpoint->note("settings"), origin), origin);
    return;
  }
  require(!std::filesystem::exists(folder.model()), "flags",
          "{0} has no checkpoint to resume from; to train its model further, use --init {0} with another --out",
          out_);
  // A run that was killed before its first checkpoint starts again.
  if (std::filesystem::exists(folder.config())) flags_.apply(read_toml(folder.config()), folder.config());
  require(folder.holds_run() || !data_.empty(), "flags", "there is no run in {} to resume", out_);
  note(fmt::format("{} has no checkpoint yet, so the run starts at step 0", out_));
}

void Job::find_initial_model() {
  init = model_folder(init).string();
  const nn::GptConfig& stored = init_config_.emplace(io::load_config(init));
  if (converts) flags_.apply({{"ffn", {"dsmfn"}}}, "--convert");
  flags_.apply(settings_of(stored), init);
  require(model().context <= stored.context || !stored.is_gpt2(), "flags",
          "--context must be at most the {} of {}; got {}", stored.context, init, model().context);
  const bool can_convert = nn::Variant(stored.ffn).name() == "swiglu" && nn::Variant(model().ffn).name() == "dsmfn";
  require(can_convert || !converts, "flags", "--convert turns swiglu into dsmfn; got {} and {}", stored.ffn,
          model().ffn);
  converts = can_convert;
  // The rates for training from scratch would wreck trained weights.
  if (!flags_.given("optimizer") && !flags_.given("lr")) {
    flags_.apply({{"optimizer", {"adamw"}}, {"lr", {"0.0001"}}}, "--init");
  }
}

void Job::choose_tokenizer(const data::Sources& sources) {
  if (checkpoint && !checkpoint->note("tokenizer").empty()) {
    tokenizer = tokenizer_from_json(checkpoint->note("tokenizer"), checkpoint->path());
  } else if (!tokenizer_name_.empty()) {
    tokenizer = uses_own_sources_ ? InputFlags().tokenizer_for_text(tokenizer_name_, embedded::own_sources())
                                  : inputs_.tokenizer(tokenizer_name_, sources.texts);
    if (init_config_) require_same_tokens(*tokenizer, io::Path(init) / "tokenizer.json");
  } else if (!init.empty() && !checkpoint) {
    tokenizer = tokenizer_for(init, "");
  } else if (sources.tokenizer) {
    tokenizer = named_tokenizer(*sources.tokenizer);
  } else if (sources.token_files.empty() && sources.validation_token_files.empty()) {
    tokenizer = named_tokenizer("bytes");
  }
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
}

void Job::read_data() {
  uses_own_sources_ = data_.empty();
  const data::Sources sources = sources_of(data_);
  const auto held_out = val_.empty() ? std::nullopt : std::optional(sources_of(val_));
  choose_tokenizer(sources);
  if (uses_own_sources_) {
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

void Job::settle(nn::GptConfig (*resolve)(const nn::GptConfig&)) {
  model_.config = resolve(model());
  recipe.lr = recipe.peak_lr();
  recipe.weight_decay = recipe.decay_of_weights();
  recipe.warmup = recipe.schedule().warmup;
  if (init_config_) {
    init_config_->context = model().context;
    if (converts) init_config_->ffn = model().ffn;
    require_same_as(settings_of(resolve(*init_config_)), "the model " + init);
  }
  if (!checkpoint) return;

  Settings stored = parse_toml(checkpoint->note("settings"), checkpoint->path());
  std::erase_if(stored, [](const auto& setting) { return may_change(setting.first); });
  require_same_as(stored, "the run in " + out_);
  require(data_fingerprint == checkpoint->note("data"), "flags",
          "the data in {} is not what the run in {} was trained and validated on; restore it, or go on from the "
          "model with "
          "--init and another --out",
          corpus.train.name(), out_);
}

void Job::require_same_as(const Settings& stored, const std::string& owner) const {
  const Settings current = parse_toml(to_toml(), "the flags");
  for (const auto& [name, values] : stored) {
    const std::string& value = current.at(name).at(0);
    require(value == values.at(0), "flags", "--{} {} conflicts with {}, which has {}; leave that flag out", name,
            value, owner, values.at(0));
  }
}

void Job::open_folder() {
  folder.lock();
  require(resume_ || overwrite_ || !folder.holds_run(), "flags", "another run has just started in {}", out_);
  if (!checkpoint) folder.clear();
  if (uses_own_sources_) {  // A later build has other sources.
    data_ = {(folder.path() / "corpus.txt").string()};
    io::write_file(data_.front(), embedded::own_sources());
  }
  for (std::string& path : data_) make_absolute(path);
  for (std::string& path : val_) make_absolute(path);
  make_absolute(init);
  if (std::filesystem::exists(tokenizer_name_) && tokenizer_name_ != "bytes") make_absolute(tokenizer_name_);
  io::write_file(folder.config(), "# To repeat this run: train_gpt --config config.toml\n" + to_toml());
}

std::string Job::to_toml() const {
  std::string text;
  for (const Flag& flag : flags_.all()) {
    const auto value = flag.to_toml();
    if (value && value != "\"\"" && !is_momentary(flag.name)) text += fmt::format("{} = {}\n", flag.name, *value);
  }
  return text;
}

}  // namespace gradus::apps
