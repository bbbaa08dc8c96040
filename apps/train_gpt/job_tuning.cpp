// The part of train_gpt's command line that starts from a trained model.

#include "common/sources/stored_model.hpp"
#include "gradus/io/adapter_folder.hpp"
#include "train_gpt/job.hpp"

namespace gradus::apps {

namespace {

/// A model's context may be far longer than a laptop can train on.
constexpr Index kLongestDefaultWindow = 1024;

bool has_model(const io::Path& folder) {
  return exists(folder / "config.json") &&
         (exists(folder / detail::kWeightsFile) || exists(folder / detail::kShardIndexFile));
}

bool is_same_folder(const io::Path& first, const io::Path& second) {
  std::error_code missing;
  return equivalent(first, second, missing);
}

}  // namespace

void Job::declare_tuning_flags() {
  flags_.group("Fine-tuning");
  flags_.add("init", &init, "Start from the weights of this folder, run or Hugging Face name");
  flags_.add("convert", &converts, "Turn the SwiGLU layers of --init into DSMFN; --ffn dsmfn implies it");
  flags_
      .add("max-context", &max_context_,
           "The saved model's context; by default that of --init, or --context if longer")
      .omit_default();
  flags_.add("lora", &lora_rank_, "Train only adapters of this rank").range(0, 4096).omit_default();
  flags_.add("lora-alpha", &lora_alpha_, "An adapter counts alpha over rank times [twice the rank]")
      .range(1e-9)
      .omit_default();
  flags_
      .add("lora-targets", &lora_targets_,
           "The layers to adapt, such as q_proj v_proj; by default all in the blocks")
      .omit_default();
  flags_.add("adapter", &adapter, "Start LoRA from this folder of peft's, with its rank, alpha and layers")
      .omit_default();
  flags_.add("freeze", &frozen, "Weights to leave as they are, such as embed_tokens, mlp or 'layers.[0-3]'")
      .omit_default();
}

void Job::find_initial_model() {
  init = model_folder(init, true).string();
  const nn::GptConfig& stored = init_config_.emplace(io::load_config(init));
  if (converts) flags_.apply({{"ffn", {"dsmfn"}}}, "--convert");
  Settings settings = ModelFlags::settings_of(stored);
  settings["vocab"] = {std::to_string(stored.vocab)};
  settings["context"] = {std::to_string(std::min(stored.context, kLongestDefaultWindow))};
  flags_.apply(settings, init);
  if (model().context < stored.context) flags_.apply({{"max-context", {std::to_string(stored.context)}}}, init);
  require(whole_model().context <= stored.context || !stored.is_gpt2(), "flags",
          "--{}context must be at most the {} of {}; got {}", max_context_ > 0 ? "max-" : "", stored.context, init,
          whole_model().context);
  const bool can_convert = nn::Variant(stored.ffn).name() == "swiglu" && nn::Variant(model().ffn).name() == "dsmfn";
  require(can_convert || !converts, "flags", "--convert turns swiglu into dsmfn; got {} and {}", stored.ffn,
          model().ffn);
  converts = can_convert;
  flags_.note_unused({"init-deviation"}, "on the weights of --init");
  choose_rates_for_tuning();
}

/// The rates for training from scratch would wreck trained weights.
void Job::choose_rates_for_tuning() {
  const bool has_preset_rate = flags_.find("lr").origin.starts_with("the preset");  // It goes with its optimiser.
  if (!has_preset_rate) flags_.apply({{"optimizer", {"adamw"}}}, "--init");
  if (recipe.optimizer == "adamw")
    flags_.apply({{"lr", {lora_rank_ > 0 || !adapter.empty() ? "0.0005" : "0.0001"}}}, "--init");
}

/// A resumed run takes it from its own model, since --init may have changed or gone.
void Job::find_source() {
  if (checkpoint && !checkpoint->has_note("source")) return;  // A run of release 0.1
  const io::Path home = checkpoint && has_model(folder.model()) ? folder.model() : io::Path(init);
  require(!checkpoint || has_model(home), "flags",
          "the run needs the config and tokenizer files of {0}, or of {1}; name that model with --init",
          folder.model().string(), init);
  source = io::ModelSource::read(home);
  if (!is_same_folder(home, folder.model())) return;
  // What the user has added or changed there stays as it is.
  std::erase_if(source->files,
                [&](const auto& file) { return !detail::is_own(home / file.first, detail::is_model_file); });
}

void Job::resolve_lora() {
  if (!adapter.empty() && !checkpoint) {
    if (exists(io::Path(adapter) / "adapter")) adapter = (io::Path(adapter) / "adapter").string();
    const nn::LoraOptions stored = io::load_adapter_config(adapter);
    require(!is_same_folder(adapter, folder.adapter()), "flags",
            "--adapter would be replaced by this run; choose another --out");
    flags_.apply({{"lora", {std::to_string(stored.rank)}},
                  {"lora-alpha", {fmt::format("{}", stored.alpha)}},
                  {"lora-targets", stored.targets}},
                 adapter);
    require(lora_rank_ == stored.rank && lora_alpha_ == stored.alpha, "flags",
            "{} has the rank {} and the alpha {}; leave out --lora and --lora-alpha", adapter, stored.rank,
            stored.alpha);
  }
  if (lora_rank_ == 0) {
    require(!flags_.given("lora-alpha") && !flags_.given("lora-targets"), "flags",
            "--lora-alpha and --lora-targets need --lora RANK");
    return;
  }
  require(!init.empty(), "flags", "--lora adapts a trained model; name it with --init");
  require(!converts, "flags",
          "--lora would freeze the new router and mask of --convert; convert first, in a run of its own");
  require(checkpoint || !is_same_folder(init, folder.model()), "flags",
          "--lora needs the weights of --init to stay, and this run would replace them; choose another --out");
  nn::LoraOptions options{lora_rank_, lora_alpha_};
  for (const std::string& list : lora_targets_) {
    std::istringstream names(list);
    for (std::string name; std::getline(names, name, ',');) options.targets.push_back(name);
  }
  if (options.targets == std::vector<std::string>{"all-linear"}) options.targets.clear();  // As peft says it
  lora = options;
}

nn::GptConfig Job::whole_model() const {
  nn::GptConfig config = model();
  require(max_context_ == 0 || max_context_ >= config.context, "flags",
          "--max-context must be at least --context, {}; got {}", config.context, max_context_);
  config.context = std::max(config.context, max_context_);
  return config;
}

io::ModelExtras Job::extras_at(Index step) const {
  io::ModelExtras extras = model_extras();
  extras.source = source;
  if (source && source->files.contains("tokenizer.json")) extras.files.clear();
  if (save_dtype_ != "auto") extras.dtype = save_dtype_ == "bf16" ? "BF16" : "F" + save_dtype_.substr(1);
  if (step < recipe.steps) extras.notes[kStepNote] = std::to_string(step);
  return extras;
}

std::vector<io::Path> Job::homes_of_frozen_weights() const {
  std::vector<io::Path> homes{init, folder.model()};
  std::erase_if(homes, [](const io::Path& home) { return home.empty() || !has_model(home); });
  return homes;
}

std::string Job::base_name() const {
  const io::Path snapshots = io::Path(init).parent_path();
  const std::string cached = snapshots.parent_path().filename().string();  // models--OWNER--NAME
  const bool is_cached = snapshots.filename() == "snapshots" && cached.starts_with("models--");
  return is_cached ? detail::replace_all(cached.substr(8), "--", "/") : init;
}

}  // namespace gradus::apps
