#include "support/job.hpp"

#include "gradus/io/model_config.hpp"
#include "support/stored_model.hpp"
#include "support/toml.hpp"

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

Settings settings_of(const nn::GptConfig& stored) {
  Settings settings = ModelFlags::settings_of(stored);
  settings["vocab"] = {std::to_string(stored.vocab)};
  return settings;
}

}  // namespace

Job::Job(int count, const char* const* arguments, train::Processes& its_processes)
    : Setup({"train_gpt", "Train a GPT on text.", kExamples}, its_processes.count), processes(its_processes) {
  common.local_rank = processes.local_rank;
  common.local_count = processes.local_count;
  declare_run_flags();
  parse(count, arguments);
  find_folder();
  if (resume_) find_checkpoint();
  require(!converts || !init.empty(), "flags", "--convert needs a model to convert; name it with --init");
  if (!init.empty() && !checkpoint) find_initial_model();
  model_.gather();
  read_data();
}

void Job::declare_run_flags() {
  flags_.group("Run");
  flags_.add("out", &out_, "The run's folder; by default the next free runs/run-N");
  flags_.add("resume", &resume_, "Continue the run in --out, or the latest runs/run-N");
  flags_.add("overwrite", &overwrite_, "Replace the run in --out");
  flags_.add("init", &init, "Start from the weights of this folder, run or Hugging Face name");
  flags_.add("convert", &converts, "Turn the SwiGLU layers of --init into DSMFN; --ffn dsmfn implies it");
  flags_.add("stop-after", &stop_after, "Save and stop at this step, to --resume later");
  flags_.add("sample-tokens", &sample_tokens, "The length of the sample at the end");
  flags_.add("profile", &profile, "At the end, show the time and GFLOP/s of each op");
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
  if (exists && processes.leads()) folder.lock();
  require(resume_ || overwrite_ || !folder.holds_run(), "flags",
          "{} already holds a run; continue it with --resume, replace it with --overwrite, or choose another --out",
          out_);
}

void Job::find_checkpoint() {
  checkpoint = folder.newest_checkpoint(
      [](const Error& error) { note(fmt::format("{}; trying the one before it", error.reason())); });
  if (checkpoint) {
    const std::string origin = checkpoint->path().string();
    stored_ = parse_toml(checkpoint->note("settings"), origin);
    flags_.apply(stored_, origin);
    earlier_passes_ = {std::stoll(stored_.at("batch").at(0)), std::stoll(stored_.at("accumulate").at(0)), out_};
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

std::optional<data::Tokenizer> Job::choose_tokenizer(const data::Sources& sources) const {
  if (checkpoint && !checkpoint->note("tokenizer").empty())
    return tokenizer_from_json(checkpoint->note("tokenizer"), checkpoint->path());
  if (!init_config_) return Setup::choose_tokenizer(sources);
  if (tokenizer_name_.empty()) return tokenizer_for(init, "");
  auto named = Setup::choose_tokenizer(sources);
  require_same_tokens(*named, io::Path(init) / "tokenizer.json");
  return named;
}

void Job::settle(nn::GptConfig (*resolve)(const nn::GptConfig&)) {
  model_.config = resolve(model());
  settle_recipe();
  if (init_config_) {
    init_config_->context = model().context;
    if (converts) init_config_->ffn = model().ffn;
    require_same_as(settings_of(resolve(*init_config_)), "the model " + init);
  }
  if (!checkpoint) return;

  // A variant may have gained options since the checkpoint, and they then have their defaults.
  nn::GptConfig earlier = model();
  earlier.ffn = stored_.at("ffn").at(0);
  earlier.attention = stored_.at("attention").at(0);
  earlier = resolve(earlier);
  stored_["ffn"] = {earlier.ffn};
  stored_["attention"] = {earlier.attention};
  std::erase_if(stored_, [](const auto& setting) { return may_change(setting.first); });
  require_same_as(stored_, "the run in " + out_);
  require(data_fingerprint == checkpoint->note("data"), "flags",
          "the data in {} is not what the run in {} was trained and validated on; restore it, or go on from the "
          "model with "
          "--init and another --out",
          corpus.train.name(), out_);
}

void Job::open_folder() {
  const std::string start = checkpoint ? checkpoint->note("step") : "none";
  require(
      processes.agree_on(to_toml() + common.device + data_fingerprint + start), "flags",
      "the processes differ in their flags, device, data or checkpoint; they must all see the same files, and {}",
      out_);
  if (!processes.leads()) return;
  folder.lock();
  require(resume_ || overwrite_ || !folder.holds_run(), "flags", "another run has just started in {}", out_);
  if (!checkpoint) folder.clear();
  make_absolute(init);
  write_config(folder.path(), "train_gpt");
}

}  // namespace gradus::apps
