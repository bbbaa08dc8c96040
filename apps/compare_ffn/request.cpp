#include "compare_ffn/request.hpp"

#include <sstream>

#include "compare_ffn/folder.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::apps {

namespace {

constexpr const char* kComparisonExamples =
    R"(  compare_ffn --data book.txt --variants swiglu,dsmfn --seeds 5 --out runs/ffn
  compare_ffn --data book.txt --variants swiglu,swiglu@layers=6,swiglu@optimizer=adamw --equal time --out runs/ideas
  compare_ffn --data book.txt --variants swiglu --sweep dim=32,64,128 --sweep steps=200,400,800 --out runs/law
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
    : Setup({"compare_ffn", "Compare layers, shapes or recipes fairly, over several seeds.", kComparisonExamples},
            1, comparison_presets()) {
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
  parse_rates();
  if (jobs > 1) flags_.note_unused({"threads"}, "beside --jobs");
  require_room_for_corpus(out);
  const std::vector<VariantEntry> entries = parse_variants(variants_text_, sweeps.empty() ? 2 : 1);
  const std::vector<Assignments> points = parse_sweeps(sweeps);
  require(entries.size() * points.size() <= 1000, "flags",
          "--variants times the points of --sweep must be at most 1000");
  for (const Assignments& point : points) {
    const std::size_t baseline = variants.size();
    for (const VariantEntry& entry : entries)
      variants.push_back(std::make_unique<Variant>(entry, point, flags_, variants, baseline));
  }
}

std::string Comparison::to_toml() const {
  std::string text = kSettingsFormatLine;
  for (const Flag& flag : flags_.all()) {
    const bool is_lasting = !is_per_invocation(flag.name) || flag.name == "step-tokens" || flag.name == "size";
    if (const auto value = flag.to_toml();
        value && is_lasting && (flag.is_given || flag.name == "data" || flag.name == "variants"))
      text += fmt::format("{} = {}\n", flag.name, *value);
  }
  return text;
}

void Comparison::declare_comparison_flags() {
  flags_.group("Comparison");
  flags_.add(
      "variants", &variants_text_,
      "With commas, the baseline first. Each is a feedforward layer, then any of @FLAG=VALUE, @name= and @reseed=");
  flags_.add("equal", &equal, "What the variants have as much of as the baseline")
      .one_of({"parameters", "steps", "flops", "time"});
  flags_.add("sweep", &sweeps, "FLAG=A,B,C repeats the comparison at each value; several make a grid")
      .omit_default();
  flags_.add("seeds", &seeds, "Runs of each variant, from --seed on").range(1, 1000);
  flags_
      .add("search", &search,
           "How each variant's --lr is found, unless you give it; widen goes on until the best is inside")
      .one_of({"widen", "fixed", "none"});
  flags_.add("lrs", &rates_,
             "The rates to try first, with commas; by default the usual one, its half and its double");
  flags_.add("search-seeds", &search_seeds, "Runs of each variant at each rate").range(1, 1000);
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
    Flag{"lrs", &given_rates_.emplace_back(), "", "", 0, 1e300}.set({text}, "each of ");
  std::ranges::sort(given_rates_);
  given_rates_.erase(std::unique(given_rates_.begin(), given_rates_.end()), given_rates_.end());
  require(given_rates_.size() != 1, "flags", "--lrs needs two rates or more, with commas; for one, use --lr");
  if (!given_rates_.empty() && search == "none" && !flags_.find("search").origin.empty()) search = "widen";
  require(given_rates_.empty() || search != "none", "flags", "--lrs and --search none exclude each other");
}

std::vector<double> Comparison::first_rates(const Variant& variant) const {
  if (search == "none" || variant.has_own("lr") || variant.is_swept("lr")) return {};
  if (!given_rates_.empty()) return given_rates_;
  const double usual = variant.recipe.peak_lr();
  const bool is_asked_for = flags_.given("search");
  return variant.is_given("lr") && !is_asked_for ? std::vector<double>{} : std::vector{usual / 2, usual, usual * 2};
}

void Comparison::resolve_plans(const EngineOf& engine_of) {
  require(jobs == 1 || common.device == "cpu", "flags", "--jobs is for the CPU; a GPU takes one run at a time");
  bool searches = false;
  for (const auto& variant : variants) {
    const Variant& baseline = *variants[variant->baseline];
    variant->common.device = common.device;
    if (variant->common.dtype == "auto") variant->common.dtype = common.dtype;
    variant->resolve(engine_of(variant->common.dtype), baseline, equal == "parameters", jobs);
    require(equal == "parameters" || variant.get() == &baseline || !variant->has_own("steps"), "flags",
            "{}: --equal {} sets the steps; leave out @steps", variant->label, equal);
    if (equal == "flops") {
      const double in_step = variant->flops_per_token * static_cast<double>(variant->plan.tokens_in_step());
      variant->plan.recipe.steps =
          std::max<Index>(std::llround(baseline.flops_per_token * baseline.plan.tokens() / in_step), 1);
    }
    if (first_rates(*variant).empty()) continue;
    searches = true;
    const data::Corpus apart = search_plan_for(*variant, 0, 0).corpus;
    require(apart.train.size() > variant->model().context && apart.validation.size() >= 2, "flags",
            "{} has too few tokens to set some aside for the search; add text, or pass --search none",
            variant->corpus.train.name());
  }
  if (!searches) flags_.note_unused({"search-seeds", "lrs"}, "without a search");
}

void Comparison::open_folder() {
  folder_.lock();
  detail::create_folder(runs_folder());
  write_report_file(out, "config.toml", config_text(out, out, "compare_ffn"));
  if (repeats_runs)
    remove_trials(runs_folder());  // All at once, so that no old run joins the new ones after a stop
}

Plan plan_for(const Variant& variant, Index seed_number) {
  Plan plan = variant.plan;
  plan.seed += static_cast<std::uint64_t>(seed_number);
  return plan;
}

Plan search_plan_for(const Variant& variant, double lr, Index seed_number) {
  constexpr Index kFirstSearchSeed = 1'000'000;
  Plan plan = plan_for(variant, kFirstSearchSeed + seed_number);
  plan.recipe.lr = lr;
  const data::Corpus& corpus = variant.corpus;
  const Index size = corpus.train.size(), boundary = size - std::min(corpus.validation.size(), size / 10);
  plan.corpus = {corpus.train.slice(0, boundary), corpus.train.slice(boundary, size)};
  return plan;
}

}  // namespace gradus::apps
