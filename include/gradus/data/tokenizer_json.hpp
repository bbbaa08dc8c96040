#pragma once

// Reads the tokenizer.json of Hugging Face's `tokenizers`, for byte-level BPE.

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gradus/data/bpe.hpp"
#include "gradus/data/byte_level.hpp"
#include "gradus/io/json.hpp"

namespace gradus::detail {

inline constexpr std::string_view kEndOfText = "<|endoftext|>";
inline constexpr std::size_t kMaxTokens = std::size_t{1} << 24, kMaxAddedBytes = 256, kMaxPatternBytes = 2000,
                             kMaxPreTokenizers = 16;

class TokenizerReader {
 public:
  explicit TokenizerReader(const io::Path& path) : path_(path) {}

  BpeModel read(const Json& json) {
    if (!json.contains("model")) reject_file(path_, "this is not a tokenizer.json: it has no \"model\"");
    const Json& bpe = json.at("model");
    accept_only(json, "normalizer", {});
    accept_only(bpe, "type", {"BPE"}, "model.");
    accept_only(bpe, "dropout", {0}, "model.");
    accept_only(bpe, "byte_fallback", {false}, "model.");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"})
      accept_only(bpe, key, {""}, "model.");
    accept_only(member(json, "decoder"), "type", {"ByteLevel"}, "decoder.");
    const std::vector<std::string> patterns = patterns_of(member(json, "pre_tokenizer"));

    read_vocabulary(bpe, member(json, "added_tokens").size());
    for (const Json& token : member(json, "added_tokens")) read_added_token(token);
    while (!is_taken_.empty() && !is_taken_[model_.tokens.size() - 1]) model_.tokens.pop_back();
    const auto& merges = bpe.at("merges").get_ref<const Json::array_t&>();
    model_.merges = MergeTable(merges.size());
    for (const Json& merge : merges) read_merge(merge);
    if (!merges.empty() || !model_.whole_words.empty()) compile(patterns);
    return std::move(model_);
  }

 private:
  static const Json& member(const Json& object, const char* key) {
    static const Json missing;
    return object.contains(key) ? object.at(key) : missing;
  }

  /// A setting that we do not implement is refused by name.
  void accept_only(const Json& object, const char* key, std::initializer_list<Json> values,
                   const char* parent = "") const {
    const Json& value = member(object, key);
    if (value.is_null() || std::find(values.begin(), values.end(), value) != values.end()) return;
    reject_file(path_, "{}{} = {:.60} is not supported", parent, key, value.dump(-1, ' ', true));
  }

  std::vector<std::string> patterns_of(const Json& pre_tokenizer) const {
    std::span<const Json> steps(&pre_tokenizer, 1);
    if (member(pre_tokenizer, "type") == "Sequence") {
      steps = pre_tokenizer.at("pretokenizers").get_ref<const Json::array_t&>();
    }
    if (steps.empty() || member(steps.back(), "type") != "ByteLevel") {
      reject_file(path_, "only byte-level BPE is supported: pre_tokenizer must be ByteLevel, or end with it");
    }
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
    if (patterns.empty()) patterns.emplace_back("(?s).+");
    return patterns;
  }

  void compile(const std::vector<std::string>& patterns) {
    bool cuts_words = false, are_known = true;
    try {
      for (const std::string& pattern : patterns) {
        model_.splitters.emplace_back(pattern);
        const bool is_words = pattern == kGpt2Words || pattern == kLlama3Words;
        cuts_words |= is_words;
        are_known &= is_words || pattern == kEachDigit || pattern == kRunsOfDigits;
      }
    } catch (const Error& error) {
      reject_file(path_, "{}", error.reason());
    }
    if (cuts_words && are_known) model_.safe_cuts.emplace(kEndOfRun);
  }

  TokenId claim(const Json& value) {
    const auto id = static_cast<std::size_t>(json_count(value, "an id", path_));
    if (id >= is_taken_.size()) reject_file(path_, "the id {} is too large for {} tokens", id, is_taken_.size());
    if (is_taken_[id]) reject_file(path_, "two tokens have the id {}", id);
    is_taken_[id] = true;
    return static_cast<TokenId>(id);
  }

  void read_vocabulary(const Json& bpe, std::size_t added) {
    const auto& vocab = bpe.at("vocab").get_ref<const Json::object_t&>();
    if (vocab.empty() || vocab.size() + added > kMaxTokens) {
      reject_file(path_, "a vocabulary must have 1 to {} tokens; got {}", kMaxTokens, vocab.size());
    }
    is_taken_.resize(vocab.size() + added);
    model_.tokens.resize(is_taken_.size());
    model_.of_byte.fill(kNoToken);
    ids_.reserve(vocab.size());
    const bool ignores_merges = bpe.value("ignore_merges", false);
    for (const auto& [spelling, value] : vocab) {
      const TokenId id = ids_[spelling] = claim(value);
      const std::optional<std::string> bytes = byte_level_decode(spelling);
      model_.tokens[id] = bytes.value_or(spelling);
      if (bytes && bytes->size() == 1) model_.of_byte[static_cast<unsigned char>(bytes->front())] = id;
      if (bytes && ignores_merges) model_.whole_words[*bytes] = id;
    }
    if (std::ranges::count(model_.of_byte, kNoToken) > 0) accept_only(bpe, "unk_token", {}, "model.");
  }

  void read_added_token(const Json& token) {
    for (const char* key : {"single_word", "lstrip", "rstrip"}) accept_only(token, key, {false}, "added_tokens.");
    const auto content = token.at("content").get<std::string>();
    if (content.empty() || content.size() > kMaxAddedBytes) {
      reject_file(path_, "an added token must have 1 to {} bytes; got {}", kMaxAddedBytes, content.size());
    }
    const auto known = ids_.find(content);
    if (known != ids_.end() && token.at("id") != known->second) reject_file(path_, "'{}' has two ids", content);
    const TokenId id = known == ids_.end() ? claim(token.at("id")) : known->second;
    model_.tokens[id] = content;
    model_.added[token.value("normalized", false) ? 1 : 0].add(content, id);
    const bool may_end_text = content == "<|end_of_text|>" || content == "</s>" || content == "<eos>";
    if (content == kEndOfText || (may_end_text && !model_.end_of_text)) model_.end_of_text = id;
  }

  void read_merge(const Json& merge) {
    std::string left, right;
    if (merge.is_string()) {
      const auto& text = merge.get_ref<const std::string&>();
      const std::size_t space = text.find(' ');
      if (space == std::string::npos) reject_file(path_, "a merge must be two tokens; got '{:.60}'", text);
      left = text.substr(0, space);
      right = text.substr(space + 1);
    } else {
      if (merge.size() != 2) reject_file(path_, "a merge must be two tokens; got {}", merge.size());
      merge.at(0).get_to(left);
      merge.at(1).get_to(right);
    }
    const TokenPair pair = pair_of(id_of(left), id_of(right));
    model_.merges.set(pair, {next_rank_++, id_of(left + right)});
  }

  TokenId id_of(const std::string& spelling) const {
    const auto found = ids_.find(spelling);
    if (found == ids_.end()) reject_file(path_, "a merge needs '{:.60}', which is not in the vocabulary", spelling);
    return found->second;
  }

  const io::Path& path_;
  BpeModel model_;
  WordMap<TokenId> ids_;  // By spelling
  std::vector<bool> is_taken_;
  std::uint32_t next_rank_ = 0;
};

}  // namespace gradus::detail
