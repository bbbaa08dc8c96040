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
  if (detail::stored_separator(init)) settings["mask-documents"] = {"true"};
  flags_.apply(settings, init);
  follow_special_tokens_of(init, flags_);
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
  if (!flags_.find("lr").is_from_preset())
    flags_.apply({{"optimizer", {"adamw"}}}, "--init");  // That rate has its own.
  const double factor = lora_rank_ > 0 || !adapter.empty() ? 5 : 1, adam = 1e-4;
  // An optimiser of the user's is slowed as much as AdamW is.
  const std::map<std::string, double> rates{{"adamw", adam}, {"muon", 1e-3}, {"sgd", 1e-2}};
  const double own = train::Recipe{.optimizer = recipe.optimizer}.peak_lr() / 30;
  const auto text = [&](double rate) { return std::vector{fmt::format("{:.6g}", rate * factor)}; };
  flags_.apply({{"lr", text(rates.contains(recipe.optimizer) ? rates.at(recipe.optimizer) : own)}}, "--init");
  if (recipe.optimizer == "muon") flags_.apply({{"adam-lr", text(adam)}}, "--init");
}

/// A run that replaces its own --init holds the only copy of those weights.
void Job::require_sound_target() const {
  if (rounded_dtype().empty() || init.empty() || (!is_same_folder(init, folder.model()) && has_model(init))) return;
  require(checkpoint && frozen.empty(), "flags",
          "--save-dtype {} would round the only copy of the weights of --init, which this run replaces; choose "
          "another --out",
          save_dtype_);
}

/// A resumed run takes it from its own model, since --init may have changed or gone.
void Job::find_source() {
  if (checkpoint && !checkpoint->has_note("source")) return;  // A run of release 0.1
  const io::Path home = checkpoint && has_model(folder.model()) ? folder.model() : io::Path(init);
  require(!checkpoint || has_model(home), "flags",
          "the run needs the config and tokenizer files of {0}, or of {1}; name that model with --init",
          folder.model().string(), init);
  source = io::ModelSource::read(home);
  source_template_ = detail::chat_template_in(Json::parse(detail::tokenizer_config_in(home)), home);
  if (!is_same_folder(home, folder.model())) return;
  // What the user has added or changed there stays as it is.
  has_own_generation_config_ = detail::may_replace(home / "generation_config.json", detail::is_model_file);
  std::erase_if(source->files,
                [&](const auto& file) { return !detail::is_own(home / file.first, detail::is_model_file); });
}

/// An adapter of ours knows its base by a checksum, which loading compares. Any other has only a name and a place.
void Job::require_own_base() const {
  if (init.empty() ||
      io::Safetensors(io::Path(adapter) / detail::kAdapterFiles[1]).metadata().contains(detail::kBaseKey))
    return;
  require(
      !detail::is_run_folder(io::Path(adapter) / "..") || !is_same_folder(init, io::Path(adapter) / ".." / "model"),
      "flags", "{} has this adapter merged in already; name the model that it was trained on with --init", init);
  const Json named = detail::json_if_present(io::Path(adapter) / detail::kAdapterFiles[0])
                         .value("base_model_name_or_path", Json());
  const std::string theirs = named.is_string() ? named.get<std::string>() : "", ours = base_name();
  if (ours == init || theirs.empty() || theirs.starts_with('/') || std::filesystem::exists(theirs)) return;
  require(io::Path(theirs).filename() == io::Path(ours.substr(0, ours.find('@'))).filename(), "flags",
          "{} was trained on {:.100}, and --init is {}", adapter, theirs, ours);
}

void Job::resolve_lora() {
  if (!adapter.empty() && !checkpoint) {
    if (exists(io::Path(adapter) / "adapter")) adapter = (io::Path(adapter) / "adapter").string();
    const nn::LoraOptions stored = io::load_adapter_config(adapter);
    require(!is_same_folder(adapter, folder.adapter()), "flags",
            "--adapter would be replaced by this run; choose another --out");
    require_own_base();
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
  if (const auto* chat = tokenizer ? tokenizer->chat_template() : nullptr;
      chat && source && chat->text != source_template_)
    extras.files["chat_template.jinja"] = chat->text;
  if (source && (step == 0 || !has_own_generation_config_))
    extras.end_of_text.reset();  // Nothing has taught it yet.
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
  return is_cached ? detail::replace_all(cached.substr(8), "--", "/") + "@" + io::Path(init).filename().string()
                   : init;
}

}  // namespace gradus::apps
