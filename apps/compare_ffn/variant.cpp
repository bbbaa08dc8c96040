#include "compare_ffn/variant.hpp"

#include "common/cli/flags.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::apps {

namespace {

constexpr Index kWidest = Index{1} << 24;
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

bool within_a_percent(Index count, Index target) { return 100 * std::abs(count - target) <= target; }

struct Width {
  Index hidden, parameters;
};

/// The first width from `hidden` on that the variant accepts: DSMFN's must divide by its branches.
std::optional<Width> accepted_width(nn::GptConfig config, Index hidden, const Engine& engine) {
  for (config.hidden = hidden; config.hidden < hidden + 4096; ++config.hidden) {
    try {
      return Width{config.hidden, engine.ffn_parameters(config)};
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

/// `config` has the variant's usual width. The baseline's wins if it is near enough, as it has the same kernels.
Index matching_width(const nn::GptConfig& config, const Width& baseline, const Engine& engine) {
  const Index target = baseline.parameters;
  Width best{config.hidden, engine.ffn_parameters(config)};  // A bad option is reported here.
  const auto reaches_target = [&](Index hidden) {
    const auto found = accepted_width(config, hidden, engine);
    if (found && std::abs(found->parameters - target) < std::abs(best.parameters - target)) best = *found;
    return !found || found->parameters >= target;
  };
  const auto same = accepted_width(config, baseline.hidden, engine);
  if (same && within_a_percent(same->parameters, target)) return same->hidden;

  Index low = 0, high = baseline.hidden;
  while (high < std::min(64 * baseline.hidden, kWidest / 2) && !reaches_target(high)) high *= 2;
  while (high - low > 1) {
    const Index middle = (low + high) / 2;
    if (reaches_target(middle)) {
      high = middle;
    } else {
      low = middle;
    }
  }
  return best.hidden;
}

}  // namespace

Variant::Variant(const std::string& text) : label(text) {
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  require(!text.empty() && text.size() <= kLongestEntry && text == data::valid_utf8(text) &&
              std::ranges::none_of(text, is_control),
          "flags", "each of --variants must be 1 to {} bytes of UTF-8 on one line; got '{:.60}'", kLongestEntry,
          text);
  const std::vector<std::string> fields = fields_of(text, '@', true);
  ffn = fields.front();
  std::array settings{Flag{"name", &label, "", ""}, Flag{"hidden", &hidden, "", "", 1, kWidest},
                      Flag{"lr", &lr, "", "", 0, 1e300}, Flag{"steps", &steps, "", "", 1, 999'999'999},
                      Flag{"reseed", &plan.reseed, "", ""}};
  for (auto field = fields.begin() + 1; field != fields.end(); ++field) {
    const std::size_t equals = field->find('=');
    auto* const setting = std::ranges::find(settings, field->substr(0, equals), &Flag::name);
    require(setting != settings.end() && equals < field->size() - 1, "flags",
            "after an @ comes name, hidden, lr, steps or reseed, with = and a value; got '{}' in '{}'", *field,
            text);
    setting->set({field->substr(equals + 1)}, text + ": ");
  }
}

std::vector<Variant> parse_variants(const std::string& list) {
  const std::vector<std::string> entries = fields_of(list, ',');
  require(entries.size() >= 2 && entries.size() <= kMostVariants, "flags",
          "--variants takes 2 to {} names with commas between them, the baseline first; got '{:.60}'",
          kMostVariants, list);
  std::vector<Variant> all;
  for (const std::string& entry : entries) {
    Variant next(entry);
    const std::string label = next.label;
    for (int copy = 2; std::ranges::count(all, next.label, &Variant::label) > 0; ++copy)
      next.label = fmt::format("{} ({})", label, copy);
    all.push_back(std::move(next));
  }
  return all;
}

void match_sizes(std::vector<Variant>& all, const nn::GptConfig& shared, const Engine& engine) {
  const Variant& baseline = all.front();
  for (Variant& variant : all) {
    const bool is_matched = &variant != &baseline && !variant.hidden;
    nn::GptConfig& model = variant.plan.model = shared;
    model.ffn = variant.ffn;
    model.hidden = is_matched ? 0 : variant.hidden.value_or(shared.hidden);
    model = engine.resolve(model);
    if (is_matched) {
      const nn::GptConfig& first = baseline.plan.model;
      model.hidden = matching_width(model, {first.hidden, engine.ffn_parameters(first)}, engine);
    }
    variant.parameters = engine.parameters(model);
    require(!is_matched || within_a_percent(variant.parameters, baseline.parameters), "flags",
            "no width brings {} within 1% of the baseline's {} parameters; the nearest, {}, gives {}. Use a larger "
            "model, or accept the gap with @hidden={}",
            variant.label, baseline.parameters, model.hidden, variant.parameters, model.hidden);
  }
}

}  // namespace gradus::apps
