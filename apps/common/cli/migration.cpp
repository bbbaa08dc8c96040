#include "common/cli/migration.hpp"

#include <sstream>

#include "gradus/nn/variant.hpp"

namespace gradus::apps {

namespace {

/// In 0.1, "dsmfn" had a hard mask and a plainer router.
std::string with_earlier_defaults(const std::string& ffn) {
  const nn::Variant variant(ffn);
  if (variant.name() != "dsmfn") return ffn;
  return variant.with_defaults("mask=learned:router_stats=input:score_lr=0.01:router_lr=0:router_gain=1")
      .to_string();
}

/// Each of compare_ffn's variants keeps its label, by which its runs are found.
std::string variants_with_earlier_defaults(const std::string& list) {
  const auto trimmed = [](std::string text) {
    return text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
  };
  std::istringstream entries(list);
  std::string all;
  for (std::string entry; std::getline(entries, entry, ',');) {
    entry = trimmed(entry);
    const std::size_t at = std::min(entry.find('@'), entry.size());
    const std::string ffn = trimmed(entry.substr(0, at)), full = with_earlier_defaults(ffn);
    const bool needs_name = full != ffn && entry.find("name=", at) == std::string::npos;
    all += (all.empty() ? "" : ",") + full + entry.substr(at) + (needs_name ? "@name=" : "");
    for (const char letter : needs_name ? entry : "") all.append(letter == '@' ? 2 : 1, letter);
  }
  return all;
}

}  // namespace

Settings migrated(Settings settings, const std::string& origin, bool is_stored) {
  if (const auto format = settings.extract("gradus-format")) {
    require(format.mapped() == std::vector<std::string>{"2"}, "flags", "{}: a newer Gradus wrote this; upgrade",
            origin);
    return settings;
  }
  if (!is_stored) return settings;
  const auto value = [&](const char* name) {
    return settings.contains(name) && !settings[name].empty() ? settings[name].front() : "";
  };
  const auto add = [&](const char* name, const std::string& text) { settings.try_emplace(name, 1, text); };

  add("data-rules", std::to_string(settings.contains("attention-kernel") ? kSecondRules : kFirstRules));
  add("special-tokens", "false");
  add("sampled-classes", "0");
  if (value("optimizer") == "muon") add("neuron-beta2", "0");
  if (settings.contains("variants")) {
    settings["variants"] = {variants_with_earlier_defaults(value("variants"))};
    add("search", value("lrs").empty() ? "none" : "fixed");
    return settings;
  }
  if (settings.contains("ffn")) settings["ffn"] = {with_earlier_defaults(value("ffn"))};
  add("truncate", "true");
  add("keep", "last");
  return settings;
}

}  // namespace gradus::apps
