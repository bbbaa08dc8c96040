// The flags of the programs that train.

#include "common/cli/extensions.hpp"
#include "common/cli/toml.hpp"
#include "common/settings/setup.hpp"
#include "common/settings/size_rules.hpp"

namespace gradus::apps {

Setup::Setup(Flags flags, Index processes, std::map<std::string, std::string> named_flags)
    : flags_(std::move(flags)), processes_(processes), presets_(std::move(named_flags)) {
  std::vector<std::string> preset_names;
  for (const auto& entry : presets_) preset_names.push_back(entry.first);
  common.declare(flags_);
  flags_.add("preset", &preset, "A named set of flags; other flags win").one_of(preset_names);

  flags_.add("size", &size,
             "Parameters in the blocks, such as 20M; sets the shape, the batch, the rates and the steps");

  flags_.group("Data");
  flags_.add("data", &data_paths,
             "Text, JSON Lines, CSV, Parquet or token files, or folders; by default the sources of Gradus 0.1");
  flags_.add("val", &validation_paths, "Validation data; by default the last tenth of --data");
  flags_.add("val-tokens", &validation_tokens,
             "Validate on only the first N tokens; 0 for all [1048576 without --val]");
  flags_.add("tokenizer", &tokenizer_name,
             "bytes (the default for text), bpe:N to learn N ids, a tokenizer.json or a model");
  flags_.add("vocab", &vocab, "The number of ids, for token files that come without a tokenizer");
  input_flags.declare(flags_);
}

void Setup::declare_flags(ModelFlags::Scope scope) {
  model_flags.declare(flags_, scope);
  declare_training_flags();
}

void Setup::parse(int count, const char* const* arguments, ModelFlags::Scope scope) {
  declare_flags(scope);
  flags_.parse(count, arguments);
  apply_preset(scope);
}

void Setup::apply_preset(ModelFlags::Scope scope) {
  if (preset.empty()) return;
  Settings values = parse_toml(presets_.at(preset), preset);
  if (scope == ModelFlags::kWithoutFfn) values.erase("ffn");
  flags_.apply(values, "the preset " + preset);
}

void Setup::apply_size() {
  if (size.empty()) return;
  require(
      !flags_.given("layers") || !flags_.given("dim") || flags_.find("dim").origin != flags_.find("size").origin,
      "flags", "--size chooses --layers and --dim; give one of them at most");
  for (const char* name : {"layers", "dim", "heads"}) flags_.reopen_preset(name);
  const auto given = [&](const char* name, Index value) { return flags_.given(name) ? value : 0; };
  const SizeRules rules(parse_size(size), given("layers", model().layers), given("dim", model().dim));
  const auto text = [](double value) { return std::vector{fmt::format("{:.3g}", value)}; };
  Settings values{{"layers", {std::to_string(rules.layers)}}, {"dim", {std::to_string(rules.dim)}}};
  if (!flags_.given("batch") && !flags_.given("accumulate")) {
    values["batch"] = {"auto"};
    values["step-tokens"] = {
        std::to_string(detail::round_up(rules.sequences(model().context), processes_) * model().context)};
  }
  if (recipe.optimizer == "muon")
    values.insert({{"lr", text(SizeRules::lr())}, {"adam-lr", text(rules.adam_lr())}});
  flags_.apply(values, "the preset of --size");
  if (!flags_.given("steps")) recipe.steps = std::max<Index>(std::llround(rules.tokens() / tokens_in_step()), 1);
}

void Setup::note_unused_flags() const {
  if (recipe.optimizer != "muon")
    flags_.note_unused({"adam-lr", "ns-steps", "neuron-beta2"}, "with --optimizer " + recipe.optimizer);
  if (recipe.optimizer == "sgd") flags_.note_unused({"beta2"}, "with --optimizer sgd");
  if (const auto own = detail::rule_defaults(recipe.optimizer)) {
    const std::string where = "with --optimizer " + recipe.optimizer;
    if (!own->momentum) flags_.note_unused({"momentum"}, where);
    if (!own->beta2) flags_.note_unused({"beta2"}, where);
    if (!own->weight_decay && recipe.weight_decay != 0.0) flags_.note_unused({"weight-decay"}, where);
  }
  if (model().bigrams == 0 && !model().value_embeddings) {
    flags_.note_unused({"table-lr-factor"}, "without --bigrams or --value-embeddings");
  } else if (recipe.optimizer != "muon" && recipe.optimizer != "adamw") {
    flags_.note_unused({"table-lr-factor"}, "with --optimizer " + recipe.optimizer);
  }
  if (recipe.decay == "none") flags_.note_unused({"hold", "final-factor"}, "with --decay none");
  if (model().is_gpt2()) flags_.note_unused({"rope-theta"}, "with --arch gpt2");
  if (model().is_gpt2()) flags_.note_unused({"qkv-bias", "out-bias"}, "with --arch gpt2, which has biases");
  if (common.device == "cpu") flags_.note_unused({"no-graph"}, "on the CPU");
  if (step_tokens > 0 && flags_.find("accumulate").origin.empty())
    flags_.note_unused({"accumulate"}, "beside --step-tokens");
}

void Setup::declare_training_flags() {
  load_extensions(type_name<float>(), Cpu::kName);  // For the names of their optimisers
  flags_.group("Training");
  flags_.add("steps", &recipe.steps, "Updates in the run; fewer by default if the data is small")
      .range(0, 999'999'999);
  flags_.add("batch", &recipe.batch, "Sequences in one pass on one process; auto takes what fits, and accumulates")
      .range(1, 1e9)
      .takes_auto = true;
  flags_.add("accumulate", &recipe.accumulate, "Passes in one update").range(1, 1e6);
  flags_.add("step-tokens", &step_tokens, "Tokens in one update over all processes, in place of --accumulate");
  flags_.add("recompute", &recipe.recompute, "Run each block again in backward, to save memory");
  flags_
      .add("mask-documents", &masks_documents,
           "Let each document see only itself, and count positions from its start")
      .omit_default();
  flags_.add("no-graph", &no_graph, "On a GPU, launch every kernel anew in place of replaying a graph");
  flags_.add("optimizer", &recipe.optimizer, "The update rule").one_of(optim::optimizer_names());
  flags_.add("lr", &recipe.lr, "The peak learning rate [muon 0.02, adamw 0.003, sgd 0.1]").range(0, 1e300);
  flags_.add("adam-lr", &recipe.adam_lr, "Under Muon, the rate of embeddings, gains and biases");
  flags_.add("momentum", &recipe.momentum, "Of Muon and SGD, and Adam's first beta").range(0, 0.9999);
  flags_.add("beta2", &recipe.beta2, "Adam's second beta").range(0, 0.999999);
  flags_.add("ns-steps", &recipe.ns_steps, "Rounds of Muon's orthogonalisation").range(1, 99);
  flags_.add("neuron-beta2", &recipe.neuron_beta2, "The decay of Muon's second moment for each neuron; 0 for none")
      .range(0, 0.999999);
  flags_
      .add("table-lr-factor", &recipe.table_lr_factor,
           "The rate of bigrams and value embeddings, over the embedding's")
      .omit_default();
  flags_.add("sampled-classes", &sampled_classes,
             "The classes that a step scores at first; 0 for all [2048 for a small new model with many ids]");
  flags_.add("weight-decay", &recipe.weight_decay, "Of matrices and embeddings [0.1; sgd 0]");
  flags_.add("clip", &recipe.clip, "The largest gradient norm; 0 for no limit");
  flags_.add("warmup", &recipe.warmup, "Steps over which the rate rises [a fiftieth of the run]");
  flags_.add("decay", &recipe.decay, "How the rate falls").one_of({"linear", "cosine", "none"});
  flags_.add("hold", &recipe.hold, "The share of the steps after the warm-up that keep the peak rate")
      .range(0, 0.999);
  flags_.add("final-factor", &recipe.final_factor, "The last rate over the peak rate").range(0, 1);
  flags_.add("eval-every", &eval_every, "Steps between validations; by default a tenth of the run");
  flags_.add("eval-tokens", &eval_tokens, "Tokens in each validation but the last, which scores all; 0 for all");
  flags_.add("save-every", &save_every, "Steps between checkpoints; by default one a minute, if saving is quick");
}

}  // namespace gradus::apps
