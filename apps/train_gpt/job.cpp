#include "train_gpt/job.hpp"

#include "common/cli/stored_config.hpp"
#include "common/cli/toml.hpp"
#include "common/sources/stored_model.hpp"

namespace gradus::apps {

namespace {

constexpr const char* kExamples = R"(  train_gpt --data book.txt --out runs/book
  train_gpt --data texts/ --ffn swiglu --layers 6 --dim 256 --steps 5000
  train_gpt --out runs/book --resume)";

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

}  // namespace

Job::Job(int count, const char* const* arguments, train::Processes& group)
    : Setup({"train_gpt", "Train a GPT on text.", kExamples}, group.count), processes(group) {
  common.local_rank = processes.local_rank;
  common.local_count = processes.local_count;
  declare_run_flags();
  declare_tuning_flags();
  parse(count, arguments);
  require(minutes_ == 0 || !flags_.given("steps") || !flags_.find("steps").origin.empty(), "flags",
          "--minutes chooses the steps; leave out --steps");
  find_folder();
  if (resume_) find_checkpoint();
  require(size.empty() || init.empty(), "flags", "--size is for a new model, and --init brings its own");
  if (!resume_ || !exists(folder.config())) apply_size();
  require(!converts || !init.empty(), "flags", "--convert needs a model to convert; name it with --init");
  if (!init.empty() && !checkpoint) find_initial_model();
  if (!checkpoint && !out_.empty()) require_room_for_corpus(out_);
  if (!init.empty()) find_source();
  model_flags.gather(flags_);
  // A trained model's residual stream is far larger than a new one's, and the usual router would blow up on it.
  if (converts)
    model_flags.config.ffn =
        nn::Variant(model().ffn).with_defaults("router_stats=input:router_gain=1:router_lr=0").to_string();
  resolve_lora();
  require_sound_target();
  read_data();
  pack_examples();
  if (init.empty()) {
    fit_steps_to_data();
  } else {
    fit_steps_to_data(3, 10);
  }
}

void Job::declare_run_flags() {
  flags_.add("truncate", &truncates_, "Cut the examples that are longer than --context").omit_default();
  flags_.group("Run");
  flags_.add("out", &out_, "The run's folder; by default the next free runs/run-N");
  flags_.add("resume", &resume_, "Continue the run in --out, or the latest runs/run-N");
  flags_.add("overwrite", &overwrite_, "Replace the run in --out");
  flags_.add("minutes", &minutes_, "In place of --steps: as many as take this long, by a timing at the start")
      .range(1e-3, 1e6);
  flags_.add("stop-after", &stop_after, "Save and stop at this step, to --resume later");
  flags_.add("sample-tokens", &sample_tokens, "The length of the sample at the end").range(0, 1e7);
  flags_.add("tensorboard", &writes_tensorboard, "Also write the metrics for TensorBoard").omit_default();
  flags_.add("save-dtype", &save_dtype_, "The type of the saved model; auto rounds nothing")
      .one_of({"auto", "f32", "bf16", "f16"})
      .omit_default();
  flags_.add("keep", &keep_, "The model that the run ends with: the one that validated best, or the last")
      .one_of({"best", "last"})
      .omit_default();
  flags_.add("profile", &profile, "At the end, show the time and GFLOP/s of each op");
}

void Job::find_folder() {
  require(!(resume_ && overwrite_), "flags", "--resume and --overwrite exclude each other");
  if (out_.empty() && !resume_) return flags_.note_unused({"overwrite"}, "without --out");
  if (out_.empty()) {
    require(latest_run_number() > 0, "flags", "there is no runs/run-N to resume; name the run with --out");
    out_ = numbered_run(latest_run_number()).string();
  }
  require(!std::filesystem::exists(out_) || std::filesystem::is_directory(out_), "flags",
          "--out must be a folder, and {} is a file", out_);
  folder = train::RunFolder(out_);
  require(!detail::kComparisonConfig(folder.config()), "flags", "{} holds a comparison; choose another --out",
          out_);
  folder.require_no_foreign_files();
  const bool is_model = exists(folder.path() / "config.json") && (exists(folder.path() / detail::kWeightsFile) ||
                                                                  exists(folder.path() / detail::kShardIndexFile));
  require(!is_model || (resume_ && folder.holds_run()), "flags",
          "{0} is a model, and would still mean that model and not the one in {0}/model; choose another --out",
          out_);
  if (processes.leads() && (folder.holds_run() || detail::StagedFiles::is_unfinished(out_))) folder.lock();
  processes.least(0);  // The others wait, since the leader may just have finished replacing a run.
  has_found_run_ = folder.holds_run();
  require(resume_ || overwrite_ || !has_found_run_, "flags",
          "{} already holds a run; continue it with --resume, replace it with --overwrite, or choose another --out",
          out_);
  if (overwrite_) detail::require_replaceable(folder.config(), detail::kRunConfig);
}

void Job::find_checkpoint() {
  checkpoint = folder.newest_checkpoint(
      [](const Error& error) { note(fmt::format("{}; trying the one before it", error.reason())); });
  require(checkpoint || !std::filesystem::exists(folder.model() / "config.json") ||
              unfinished_step(folder.model()) == 0,
          "flags",
          "{0} has no checkpoint to resume from; to train its model further, use --init {0} with another --out",
          out_);
  // The second release kept the first one's rules for a run that it resumed.
  if (checkpoint && checkpoint->has_note("reading"))
    flags_.apply({{"data-rules", {checkpoint->note("reading")}}}, out_);
  if (std::filesystem::exists(folder.config())) apply_stored_config(folder.config());
  if (!checkpoint) {  // A run that was killed before its first checkpoint starts again.
    require(folder.holds_run() || !data_paths.empty(), "flags", "there is no run in {} to resume", out_);
    return note(fmt::format("{} has no checkpoint yet, so the run starts at step 0", out_));
  }
  const std::string origin = checkpoint->path().string();
  stored_ =
      follow_move(migrated(parse_toml(checkpoint->note("settings"), origin), origin, true), folder.config(), true);
  flags_.reopen_preset("context");
  flags_.apply(stored_, origin);
  stored_batching_ = {std::stoll(stored_.at("batch").at(0)), std::stoll(stored_.at("accumulate").at(0)), out_};
  require(init.empty() || stored_.contains("init"), "flags",
          "--init conflicts with the run in {}, which started from random weights; leave it out", out_);
  if (init.empty() || !flags_.find("init").origin.empty()) return;
  if (checkpoint->has_note(detail::kFrozenKey) || !exists(folder.model() / "config.json")) {
    init = model_folder(init, true).string();
  } else {
    note("--init has no effect, since the checkpoint has the weights");
    init = stored_.at("init").at(0);
  }
}

std::optional<ChosenTokenizer> Job::choose_tokenizer(const data::Sources& sources) const {
  if (checkpoint && !checkpoint->note("tokenizer").empty()) {
    auto kept =
        tokenizer_from_json(checkpoint->note("tokenizer"), checkpoint->path(),
                            checkpoint->has_note("tokenizer_config") ? checkpoint->note("tokenizer_config") : "{}");
    const bool is_as_stored = stored_.contains("tokenizer") && stored_.at("tokenizer").at(0) == tokenizer_name;
    require(
        tokenizer_name.empty() || is_as_stored || Setup::choose_tokenizer(sources)->tokenizer.has_tokens_of(kept),
        "flags", "--tokenizer {} is not the tokenizer of the run in {}; leave it out", tokenizer_name, out_);
    return {{kept}};
  }
  if (!init_config_) return Setup::choose_tokenizer(sources);
  if (tokenizer_name.empty()) {
    const auto own = tokenizer_for(init, "");
    return own ? std::optional(ChosenTokenizer{*own}) : std::nullopt;
  }
  auto named = Setup::choose_tokenizer(sources);
  require_same_tokens(named->tokenizer, io::Path(init) / "tokenizer.json");
  return named;
}

void Job::resolve_config(nn::GptConfig (*resolve)(const nn::GptConfig&)) {
  model_flags.config = resolve(model());
  resolve_recipe(init.empty());
  if (init_config_) {
    init_config_->context = model().context;
    if (converts) init_config_->ffn = model().ffn;
    Settings stored = ModelFlags::settings_of(resolve(*init_config_));
    stored["vocab"] = {std::to_string(init_config_->vocab)};
    require_same_as(stored, "the model " + init);
  }
  if (!checkpoint) return;

  // A variant may have gained options since the checkpoint, and they then have their defaults.
  nn::GptConfig earlier = model();
  earlier.ffn = stored_.at("ffn").at(0);
  earlier.attention = stored_.at("attention").at(0);
  earlier.stack = stored_.contains("stack") ? stored_["stack"].at(0) : "standard";
  earlier = resolve(earlier);
  stored_["stack"] = {earlier.stack};
  stored_["ffn"] = {earlier.ffn};
  stored_["attention"] = {earlier.attention};
  Settings fixed = with_omitted_defaults(stored_);
  std::erase_if(fixed, [](const auto& setting) { return may_change(setting.first); });
  require_same_as(fixed, "the run in " + out_);
  require_same_data();
}

void Job::require_same_data() const {
  if (data_fingerprint == checkpoint->note("data")) return;
  Settings now = parse_toml(to_toml(), "the flags"), before = stored_;
  std::string changed;
  for (const char* name : {"val", "val-tokens", "encoding", "text-field", "token-bits", "prompt-field",
                           "completion-field", "format", "splits"}) {
    if (now[name] != before[name]) changed += fmt::format(" --{} has changed.", name);
  }
  fail("flags",
       "the data in {} is not what the run in {} was trained and validated on.{} Restore it, or go on from the "
       "model "
       "with --init and another --out",
       corpus.train.name(), out_, changed);
}

void Job::pack_examples() {
  if (!training_examples || !validation_examples) {
    if (truncates_ && flags_.find("truncate").origin.empty()) note("--truncate has no effect on plain text");
    return;
  }
  const Flag& window = flags_.find("context");
  const Index needed = std::max(training_examples->longest_input(), validation_examples->longest_input());
  const bool is_open = !window.is_given || window.is_from_preset() || (!init.empty() && window.origin == init);
  if (needed > model().context && is_open && !truncates_) {
    const Index most = max_context_ > 0 ? max_context_ : (init_config_ ? init_config_->context : Index{1} << 24);
    require(
        needed <= most, "flags",
        "the longest example needs a context of {}, and the model has {}. To cut the long ones, pass --truncate",
        needed, most);
    model_flags.config.context = std::min(detail::round_up(needed, 64), most);
  }
  require(needed <= model().context || truncates_, "flags",
          "the longest example needs --context {}; got {}. To cut the long ones, pass --truncate", needed,
          model().context);
  training_rows.emplace(*training_examples, model().context, rng("data"), data::TooLong::kTruncate);
  validation_rows.emplace(*validation_examples, model().context, Rng{}, data::TooLong::kTruncate);
  if (needed > model().context) {
    note(fmt::format("--truncate cuts the end off {} examples, and leaves out {}",
                     training_rows->cut + validation_rows->cut,
                     training_rows->left_out + validation_rows->left_out));
  }
}

std::optional<double> Job::seconds_left() const {
  if (minutes_ == 0 || (resume_ && exists(folder.config()))) return std::nullopt;
  return processes.least(60 * minutes_ - clock.seconds());
}

void Job::set_steps(Index steps) {
  recipe.steps = steps;
  if (!flags_.given("warmup")) recipe.warmup = train::Recipe{.steps = steps}.schedule().warmup;
  if (!flags_.given("eval-every")) eval_every = detail::ceil_div(steps, 10);
}

/// A mask that is still thinning is denser than was asked for.
bool Job::may_keep(Index step) const {
  if (keep_ != "best" || step == 0) return false;
  const nn::Variant ffn(model().ffn);
  if (ffn.name() != "dsmfn" || (!init.empty() && !converts)) return true;
  const nn::DsmfnConfig dsmfn(ffn);
  const bool thins = dsmfn.mask == nn::DsmfnConfig::Mask::kLearned || dsmfn.l1 > 0;
  return !thins || static_cast<double>(step - 1) / static_cast<double>(recipe.steps) >= dsmfn.ramp_end;
}

/// Making a folder is atomic, so processes that start together each get their own.
void Job::claim_numbered_folder() {
  if (processes.leads()) {
    detail::create_folder("runs");
    Index number = latest_run_number() + 1;
    for (; mkdir(numbered_run(number).c_str(), 0777) != 0; ++number) {
      if (errno != EEXIST) detail::fail_to_write(numbered_run(number));
    }
    out_ = numbered_run(number).string();
  }
  folder = train::RunFolder(out_ = processes.broadcast(out_));
}

void Job::open_folder() {
  const std::string start = checkpoint ? checkpoint->note("step") : "none";
  require(processes.agree_on(to_toml() + common.device + data_fingerprint + start), "flags",
          "the processes differ in their flags, device, data or checkpoint; they must all see the same files, and "
          "--out");
  if (out_.empty()) claim_numbered_folder();
  if (!processes.leads()) return;
  folder.lock();
  require(has_found_run_ || overwrite_ || !folder.holds_run(), "flags", "another run has just started in {}", out_);
  for (const auto& file : detail::files_beside_weights(whole_model(), extras_at(recipe.steps)))
    detail::require_replaceable(folder.model() / file.first, detail::is_model_file);
  for (const char* name : detail::kAdapterFiles) {
    if (lora) detail::require_replaceable(folder.adapter() / name, detail::is_adapter_file);
  }
  make_absolute(init);
  make_absolute(adapter);
  if (checkpoint) return update_config(config_text(out_, out_, "train_gpt"));
  staged_.emplace(out_);
  io::write_file(target().config(), config_text(out_, staged_->path(), "train_gpt"));
}

/// The user may have added to the file, so it stays as it is while it says the same.
void Job::update_config(const std::string& text) const {
  if (!detail::may_replace(folder.config(), detail::kRunConfig)) return;
  const auto lasting = [](Settings settings) {
    std::erase_if(settings, [](const auto& setting) {
      return is_per_invocation(setting.first) && setting.first != "step-tokens";
    });
    return settings;
  };
  const bool is_current = detail::Signature{config_heading("train_gpt", out_)}(folder.config()) &&
                          lasting(read_toml(folder.config())) == lasting(parse_toml(text, "the flags"));
  if (!is_current) io::write_file(folder.config(), text);
}

void Job::commit_new_run() {
  std::vector<io::Path> old_files = detail::own_files_of_run(out_);
  const io::Path corpus_copy = folder.path() / "corpus.txt";
  if (exists(staged_->path() / "corpus.txt") && detail::is_own(corpus_copy, detail::is_default_corpus)) {
    old_files.push_back(corpus_copy);
  }
  folder.set_aside_foreign_checkpoints();
  staged_->commit(old_files);
  staged_.reset();
}

}  // namespace gradus::apps
