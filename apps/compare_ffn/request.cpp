#include "compare_ffn/request.hpp"

#include <sstream>

#include "compare_ffn/folder.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::apps {

namespace {

constexpr const char* kComparisonExamples =
    R"(  compare_ffn --data book.txt --variants swiglu,dsmfn --seeds 5 --out runs/ffn
  compare_ffn --data book.txt --variants swiglu,gelu,dsmfn:mask=none --lrs 0.01,0.02,0.04 --out runs/ffn
  compare_ffn --out runs/ffn --resume)";

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=/.,:@").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string{letter};
  return quoted + "'";
}

}  // namespace

Comparison::Comparison(int count, const char* const* arguments)
    : Setup({"compare_ffn", "Compare feedforward layers fairly, over several seeds.", kComparisonExamples}, 1,
            comparison_presets()) {
  for (int i = 0; i < count; ++i) {
    const std::string word = arguments[i];
    const std::size_t value = word.starts_with("--") ? word.find('=') + 1 : 0;  // As in --data=PATH
    command += (i > 0 ? " " : "") +
               shell_word(data::valid_utf8(word.substr(0, value) + io::shareable_path(word.substr(value))));
  }
  declare_comparison_flags();
  parse(count, arguments, ModelFlags::kWithoutFfn);
  require(!out_.empty(), "flags", "name a folder for the results with --out");
  require(!(resume_ && repeats_runs), "flags", "--resume and --overwrite exclude each other");
  folder_ = train::RunFolder(out = out_);
  require(!std::filesystem::exists(out) || std::filesystem::is_directory(out), "flags",
          "--out must be a folder, and {} is a file", out_);
  const bool holds_comparison = detail::kComparisonConfig(folder_.config());
  require(holds_comparison || !folder_.holds_run(), "flags",
          "{} holds a run of train_gpt, or a config.toml that is not a comparison's; choose another --out", out_);
  require_room_for_report(out);
  if (resume_) {
    require(holds_comparison, "flags", "there is no comparison in {} to resume", out_);
    apply_stored_config(folder_.config());
  }
  require(recipe.steps > 0, "flags", "--steps must be at least 1 in a comparison");
  variants = parse_variants(variants_text_);
  parse_rates();
  if (rates.empty()) flags_.note_unused({"search-seeds"}, "without --lrs");
  if (jobs > 1) flags_.note_unused({"threads"}, "beside --jobs");
  require_room_for_corpus(out);
  model_flags.gather(flags_);
  read_data();
  require(!training_examples, "flags", "{} holds prompts and completions, and a comparison trains on plain text",
          corpus.train.name());
  fit_steps_to_data();
}

void Comparison::declare_comparison_flags() {
  flags_.group("Comparison");
  flags_.add("variants", &variants_text_,
             "With commas, the baseline first. Each is name:key=value, then any of @name= @hidden= @lr= @steps= "
             "@reseed=");
  flags_.add("seeds", &seeds, "Runs of each variant, from --seed on").range(1, 1000);
  flags_.add("lrs", &rates_, "Values of --lr, with commas, to try for every variant on other data and seeds");
  flags_.add("search-seeds", &search_seeds, "Runs of each variant at each of --lrs").range(1, 1000);
  flags_.add("out", &out_, "The folder of the report. Runs that it holds with the same settings are not repeated");
  flags_.add("resume", &resume_, "Take the settings that are not given from the comparison in --out");
  flags_.add("overwrite", &repeats_runs, "Delete the runs that --out holds");
  flags_.add("jobs", &jobs, "Runs at a time on the CPU, with one thread each").range(1, 4096);
  flags_.add("save-models", &saves_models, "Keep each run's model");
  flags_.add("estimate", &estimates_only, "Stop after the sizes and the time estimate");
}

void Comparison::parse_rates() {
  std::istringstream list(rates_);
  for (std::string text; std::getline(list, text, ',');)
    Flag{"lrs", &rates.emplace_back(), "", "", 0, 1e300}.set({text}, "each of ");
  std::ranges::sort(rates);
  rates.erase(std::unique(rates.begin(), rates.end()), rates.end());
  require(rates.size() != 1, "flags", "--lrs needs two rates or more, with commas; for one, use --lr");
}

void Comparison::resolve_plans(const Engine& engine) {
  require(jobs == 1 || common.device == "cpu", "flags", "--jobs is for the CPU; a GPU takes one run at a time");
  match_sizes(variants, model(), engine);
  const auto need_of = [&](const Variant& variant) { return engine.memory_need(variant.plan.model, recipe); };
  plan_passes(need_of(*std::ranges::max_element(variants, {}, [&](const auto& c) { return need_of(c).total(1); })),
              engine.memory_limit / jobs);
  for (Variant& variant : variants) {
    Plan& plan = variant.plan;
    plan.recipe = recipe;
    plan.recipe.lr = variant.lr.value_or(recipe.peak_lr());
    plan.recipe.steps = variant.steps.value_or(recipe.steps);
    plan.corpus = corpus;
    variant.fingerprint = fingerprint_of(plan.model);
  }
  if (rates.empty()) return;
  const data::Corpus apart = search_plan_for(variants.front(), 0, 0).corpus;
  require(apart.train.size() > model().context && apart.validation.size() >= 2, "flags",
          "{} has too few tokens to set some aside for --lrs; add text or lower --context", corpus.train.name());
}

void Comparison::open_folder() {
  folder_.lock();
  detail::create_folder(runs_folder());
  write_report_file(out, "config.toml", config_text(out, out, "compare_ffn"));
  if (repeats_runs)
    remove_trials(runs_folder());  // All at once, so that no old run joins the new ones after a stop
}

Plan Comparison::plan_for(const Variant& variant, Index seed_number) const {
  Plan plan = variant.plan;
  plan.seed = static_cast<std::uint64_t>(common.seed) + static_cast<std::uint64_t>(seed_number);
  return plan;
}

Plan Comparison::search_plan_for(const Variant& variant, double lr, Index seed_number) const {
  constexpr Index kFirstSearchSeed = 1'000'000;
  Plan plan = plan_for(variant, kFirstSearchSeed + seed_number);
  plan.recipe.lr = lr;
  const Index size = corpus.train.size(), boundary = size - std::min(corpus.validation.size(), size / 10);
  plan.corpus = {corpus.train.slice(0, boundary), corpus.train.slice(boundary, size)};
  return plan;
}

}  // namespace gradus::apps
