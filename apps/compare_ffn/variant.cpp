#include "compare_ffn/variant.hpp"

#include "common/cli/toml.hpp"
#include "common/settings/flops.hpp"
#include "compare_ffn/width.hpp"
#include "gradus/data/utf8.hpp"
#include "gradus/io/checksum.hpp"

namespace gradus::apps {

namespace {

constexpr std::size_t kMostVariants = 1000, kLongestEntry = 1000;

/// If it `escapes`, a doubled separator stands for itself.
std::vector<std::string> fields_of(const std::string& text, char separator, bool escapes = false) {
  std::vector<std::string> fields(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_doubled = escapes && text[i] == separator && text[i + 1] == separator;
    if (text[i] == separator && !is_doubled) {
      fields.emplace_back();
    } else {
      fields.back().push_back(text[is_doubled ? ++i : i]);
    }
  }
  for (std::string& field : fields)
    field.erase(field.find_last_not_of(' ') + 1).erase(0, field.find_first_not_of(' '));
  return fields;
}

void require_one_line(const std::string& text, const char* flag) {
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  require(!text.empty() && text.size() <= kLongestEntry && text == data::valid_utf8(text) &&
              std::ranges::none_of(text, is_control),
          "flags", "each of --{} must be 1 to {} bytes of UTF-8 on one line; got '{:.60}'", flag, kLongestEntry,
          text);
}

std::pair<std::string, std::string> assignment_of(const std::string& field, const std::string& whole) {
  const std::size_t equals = field.find('=');
  require(equals > 0 && equals != std::string::npos && equals + 1 < field.size(), "flags",
          "a setting is written KEY=VALUE; got '{}' in '{}'", field, whole);
  return {field.substr(0, equals), field.substr(equals + 1)};
}

bool assigns(const Assignments& all, const std::string& key) {
  return std::ranges::any_of(all, [&](const auto& entry) { return entry.first == key; });
}

std::string label_at(const std::string& name, const Assignments& point) {
  std::string text;
  for (const auto& [key, value] : point) text += fmt::format(" {}={}", key, value);
  return text.empty() ? name : fmt::format("{} [{}]", name, text.substr(1));
}

/// A checksum of the text that validates, or without a tokenizer of its ids.
std::string validation_text_of(const Setup& setup) {
  std::vector<Index> ids(static_cast<std::size_t>(setup.corpus.validation.size()));
  setup.corpus.validation.read(0, ids);
  std::string text;
  for (const Index id : ids) {
    if (!setup.tokenizer || !setup.tokenizer->is_added(id))
      text += setup.tokenizer ? setup.tokenizer->token_bytes(id) : std::to_string(id) + " ";
  }
  detail::Checksum sum;
  sum.add(text);
  return sum.to_string();
}

}  // namespace

VariantEntry::VariantEntry(const std::string& text) : name(text) {
  require_one_line(text, "variants");
  const std::vector<std::string> fields = fields_of(text, '@', true);
  if (!fields.front().empty()) settings.emplace_back("ffn", fields.front());
  for (auto field = fields.begin() + 1; field != fields.end(); ++field) {
    const auto [key, value] = assignment_of(*field, text);
    if (key == "name") {
      name = value;
    } else if (key == "reseed") {
      Flag{key, &reseed, "", ""}.set({value}, text + ": ");
    } else {
      std::erase_if(settings, [&name = key](const auto& setting) { return setting.first == name; });
      settings.emplace_back(key, value);
    }
  }
}

std::vector<VariantEntry> parse_variants(const std::string& list, std::size_t fewest) {
  const std::vector<std::string> entries = fields_of(list, ',');
  require(entries.size() >= fewest && entries.size() <= kMostVariants, "flags",
          "--variants takes {} to {} names with commas between them, the baseline first; got '{:.60}'", fewest,
          kMostVariants, list);
  std::vector<VariantEntry> all;
  for (const std::string& entry : entries) {
    VariantEntry next(entry);
    const std::string name = next.name;
    for (int copy = 2; std::ranges::count(all, next.name, &VariantEntry::name) > 0; ++copy)
      next.name = fmt::format("{} ({})", name, copy);
    all.push_back(std::move(next));
  }
  return all;
}

std::vector<Assignments> parse_sweeps(const std::vector<std::string>& sweeps) {
  std::vector<Assignments> points(1);
  for (const std::string& sweep : sweeps) {
    require_one_line(sweep, "sweep");
    const auto [key, list] = assignment_of(sweep, "--sweep");
    const std::vector<std::string> values = fields_of(list, ',');
    const bool are_distinct = std::ranges::all_of(
        values, [&](const std::string& value) { return !value.empty() && std::ranges::count(values, value) == 1; });
    require(values.size() >= 2 && are_distinct && !assigns(points.front(), key), "flags",
            "--sweep takes each key once, with two or more different values, as in dim=64,128; got '{}'", sweep);
    require(points.size() * values.size() <= kMostVariants, "flags", "--sweep may have {} points at most",
            kMostVariants);
    for (const Assignments& point : std::exchange(points, {})) {
      for (const std::string& value : values) points.emplace_back(point).emplace_back(key, value);
    }
  }
  return points;
}

Variant::Variant(const VariantEntry& entry, Assignments place, const Flags& shared,
                 const std::vector<std::unique_ptr<Variant>>& earlier, std::size_t baseline_index)
    : Setup({"compare_ffn", "", ""}),
      name(entry.name),
      point(std::move(place)),
      label(label_at(name, point)),
      baseline(baseline_index),
      own_(entry.settings) {
  plan.reseed = entry.reseed;
  try {
    take_flags(shared, earlier.empty());
  } catch (const Error& error) {
    fail("flags", "{}: {}", label, error.reason());
  }
  apply_size();
  model_flags.gather(flags_);
  find_data(earlier);
  if (baseline == earlier.size()) fit_steps_to_data();
  if (baseline < earlier.size() && !has_own("steps")) recipe.steps = earlier[baseline]->recipe.steps;
  require(recipe.steps > 0, "flags", "{}: --steps must be at least 1 in a comparison", label);
}

bool Variant::has_own(const std::string& flag) const { return assigns(own_, flag); }
bool Variant::is_swept(const std::string& flag) const { return assigns(point, flag); }

void Variant::take_flags(const Flags& shared, bool is_first) {
  declare_flags(ModelFlags::kAll);
  Assignments all = own_;
  for (const auto& [key, value] : point) {
    require(!has_own(key), "flags", "it sets {}, which --sweep does too", key);
    all.emplace_back(key, value);
  }
  for (const auto& [key, value] : all) {
    const bool may_differ =
        key != "seed" && (!is_per_invocation(key) || key == "step-tokens" || key == "preset" || key == "size");
    require(may_differ && std::ranges::count(flags_.all(), key, &Flag::name) > 0, "flags",
            "runs may differ in the flags for the data, the model and its training; got '{}={}'", key, value);
    flags_.apply({{key, {value}}}, "");
  }
  apply_preset();
  // A preset's flags get no note if they have no effect, and one variant's notes are enough.
  for (const Flag& flag : shared.all()) {
    const auto value = flag.is_given && flag.name != "preset" ? flag.to_toml() : std::nullopt;
    if (!value || std::ranges::count(flags_.all(), flag.name, &Flag::name) == 0) continue;
    flags_.apply(parse_toml(flag.name + " = " + *value, "the flags"),
                 is_first ? flag.origin : "the preset of all variants");
  }
}

void Variant::find_data(const std::vector<std::unique_ptr<Variant>>& earlier) {
  for (const Flag& flag : flags_.all()) {
    if (flag.group == "Data" || flag.name == "mask-documents") data_flags_ += flag.to_toml().value_or("") + "\n";
  }
  for (const auto& other : earlier) {
    if (other->data_flags_ != data_flags_) continue;
    loss_scale = other->loss_scale;
    return take_data_of(*other);
  }
  read_data();
  require(!training_examples, "flags", "{} holds prompts and completions, and a comparison trains on plain text",
          corpus.train.name());
  if (earlier.empty()) return;
  const Variant& first = *earlier.front();
  require(validation_text_of(*this) == validation_text_of(first), "flags",
          "{} and {} would be scored on different texts; name one for all with --val", label, first.label);
  loss_scale =
      static_cast<double>(corpus.validation.size() - 1) / static_cast<double>(first.corpus.validation.size() - 1);
}

void Variant::resolve(const Engine& own_engine, const Variant& baseline_variant, bool matches_size, Index jobs) {
  engine = own_engine;
  nn::GptConfig& config = model_flags.config;
  matches_size = matches_size && this != &baseline_variant && !has_own("hidden");
  if (matches_size) config.hidden = 0;
  config = engine.resolve(config);
  const Index target = baseline_variant.parameters;
  if (matches_size && target > 0) {
    const Index in_layer = engine.ffn_parameters(config) + (target - engine.parameters(config)) / config.layers;
    config.hidden = matching_width(config, {baseline_variant.model().hidden, in_layer}, engine);
  }
  parameters = engine.parameters(config);
  require(!matches_size || within_a_percent(parameters, target), "flags",
          "no width brings {} within 1% of the baseline's {} parameters; the nearest, {}, gives {}. Hold something "
          "else equal, with --equal steps, flops or time",
          label, target, config.hidden, parameters);

  const std::optional<Index> warmup = recipe.warmup;  // The steps may still change.
  resolve_recipe();
  recipe.warmup = warmup;
  plan_passes(engine.memory_need(config, recipe), engine.memory_limit / jobs);
  plan = {config, recipe, static_cast<std::uint64_t>(common.seed), plan.reseed, corpus, this};
  flops_per_token = engine.flops_per_token(config) - flops_saved_by_sampling(config, recipe);
  fingerprint = fingerprint_of(config);
}

}  // namespace gradus::apps
