#pragma once

// Reads the steps of a tokenizer.json that come before and after its model.

#include <span>
#include <string>
#include <vector>

#include "gradus/data/tokenizer/bpe.hpp"
#include "gradus/io/json.hpp"

namespace gradus::detail {

inline constexpr std::size_t kMaxPatternBytes = 2000, kMaxPreTokenizers = 16;

/// Null if the object lacks it.
inline const Json& member(const Json& object, const char* key) {
  static const Json missing;
  return object.contains(key) ? object.at(key) : missing;
}

class StepReader {
 public:
  explicit StepReader(const io::Path& path) : path_(path) {}

  /// A setting that we do not implement is refused by name.
  void accept_only(const Json& object, const char* key, std::initializer_list<Json> values,
                   const char* parent = "") const {
    const Json& value = member(object, key);
    if (value.is_null() || std::find(values.begin(), values.end(), value) != values.end()) return;
    reject_file(path_, "{}{} = {:.60} is not supported", parent, key, value.dump(-1, ' ', true));
  }

  /// Those of a Sequence, or the step alone, or none.
  static std::span<const Json> steps_of(const Json& step, const char* key) {
    if (member(step, "type") == "Sequence") return step.at(key).get_ref<const Json::array_t&>();
    return {&step, step.is_null() ? 0U : 1U};
  }

  Normalizer normalizer(const Json& json, bool is_byte_level) const {
    Normalizer result;
    for (const Json& step : steps_of(member(json, "normalizer"), "normalizers")) {
      if (member(step, "type") == "NFC") {
        result.composes = true;
        to_nfc("a");  // A build without it says so now.
      } else if (!is_byte_level && !result.prepends && step == Json{{"type", "Prepend"}, {"prepend", kMetaspace}}) {
        result.prepends = true;
      } else if (!is_byte_level && step == replacement(" ", kMetaspace)) {
        result.replaces_spaces = true;
      } else {
        reject_file(path_, "normalizer = {:.60} is not supported", step.dump(-1, ' ', true));
      }
    }
    return result;
  }

  /// Of byte-level BPE.
  std::vector<std::string> patterns(const Json& json) const {
    accept_only(member(json, "decoder"), "type", {"ByteLevel"}, "decoder.");
    const auto steps = steps_of(member(json, "pre_tokenizer"), "pretokenizers");
    if (steps.size() > kMaxPreTokenizers) reject_file(path_, "there may be {} pre_tokenizers", kMaxPreTokenizers);
    std::vector<std::string> patterns;
    for (const Json& step : steps.first(steps.size() - 1)) {
      accept_only(step, "type", {"Digits", "Split"}, "pre_tokenizer.");
      accept_only(step, "behavior", {"Isolated"}, "pre_tokenizer.");
      accept_only(step, "invert", {false}, "pre_tokenizer.");
      accept_only(member(step, "pattern"), "String", {}, "pre_tokenizer.pattern.");
      if (step.at("type") == "Digits") {
        patterns.emplace_back(step.value("individual_digits", false) ? kEachDigit : kRunsOfDigits);
      } else if (patterns.emplace_back(step.at("pattern").at("Regex").get<std::string>()).size() >
                 kMaxPatternBytes) {
        reject_file(path_, "a pattern may have at most {} bytes", kMaxPatternBytes);
      }
    }
    accept_only(steps.back(), "add_prefix_space", {false}, "pre_tokenizer.");
    if (steps.back().value("use_regex", true)) patterns.emplace_back(kGpt2Words);
    if (patterns.empty()) patterns.emplace_back(kWholeText);
    return patterns;
  }

  /// Of BPE over characters, as far as the pre-tokenizer and the decoder give them.
  PieceRules piece_rules(const Json& json, const Normalizer& normalizer) const {
    PieceRules rules;
    const auto steps = steps_of(member(json, "pre_tokenizer"), "pretokenizers");
    if (steps.empty() ? !normalizer.replaces_spaces : steps.size() > 1 || member(steps[0], "type") != "Metaspace")
      reject_file(path_,
                  "pre_tokenizer must be Metaspace or end with ByteLevel, or the normalizer must replace spaces");
    for (const Json& step : steps) {
      accept_only(step, "replacement", {kMetaspace}, "pre_tokenizer.");
      accept_only(step, "prepend_scheme", {"never", "first", "always"}, "pre_tokenizer.");
      rules.replaces_spaces = true;
      rules.prefix = prefix_of(step);
      rules.splits_at_each_space = member(step, "split") != false;
    }
    const Json strip{{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}};
    for (const Json& step : steps_of(member(json, "decoder"), "decoders")) {
      if (step != strip && step != replacement(kMetaspace, " "))
        accept_only(step, "type", {"ByteFallback", "Fuse", "Metaspace"}, "decoder.");
      rules.strips_first_space |=
          step == strip || (member(step, "type") == "Metaspace" && prefix_of(step) != PieceRules::Prefix::kNever);
    }
    return rules;
  }

  void read_post_processor(const Json& json, BpeModel& model) const {
    const auto add = [&](std::vector<TokenId>& list, const Json& value) {
      const Index id = json_count(value, "an id", path_);
      if (id >= std::ssize(model.tokens))
        reject_file(path_, "post_processor has the id {}, which no token has", id);
      list.push_back(static_cast<TokenId>(id));
    };
    for (const Json& step : steps_of(member(json, "post_processor"), "processors")) {
      accept_only(step, "type", {"ByteLevel", "TemplateProcessing", "RobertaProcessing", "BertProcessing"},
                  "post_processor.");
      std::vector<TokenId> before;
      if (step.contains("cls")) add(before, step.at("cls").at(1));
      for (const Json& piece : member(step, "single")) {
        if (piece.contains("Sequence")) break;  // DocumentMarks places the end tokens.
        if (!piece.contains("SpecialToken")) continue;
        for (const Json& id :
             step.at("special_tokens").at(piece.at("SpecialToken").at("id").get<std::string>()).at("ids"))
          add(before, id);
      }
      model.start_tokens.insert(model.start_tokens.begin(), before.begin(), before.end());
    }
  }

 private:
  static Json replacement(std::string_view from, std::string_view to) {
    return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  }

  static PieceRules::Prefix prefix_of(const Json& metaspace) {
    const Json& scheme = member(metaspace, "prepend_scheme");
    if (scheme == "never" || member(metaspace, "add_prefix_space") == false) return PieceRules::Prefix::kNever;
    return scheme == "first" ? PieceRules::Prefix::kFirst : PieceRules::Prefix::kAlways;
  }

  const io::Path& path_;
};

}  // namespace gradus::detail
