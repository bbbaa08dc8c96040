#pragma once

// Reads the tokenizer.json of Hugging Face's `tokenizers`, for BPE over bytes or characters.

#include <string>
#include <utility>
#include <vector>

#include "gradus/data/tokenizer/byte_level.hpp"
#include "gradus/data/tokenizer/tokenizer_steps.hpp"

namespace gradus::detail {

inline constexpr std::string_view kEndOfText = "<|endoftext|>";
inline constexpr std::size_t kMaxTokens = std::size_t{1} << 24, kMaxAddedBytes = 256;

class TokenizerReader : StepReader {
 public:
  explicit TokenizerReader(const io::Path& path) : StepReader(path), path_(path) {}

  /// `config` is a tokenizer_config.json. Its eos_token may also be an added token's id.
  BpeModel read(const Json& json, const Json& config) {
    if (!json.contains("model")) reject_file(path_, "this is not a tokenizer.json: it has no \"model\"");
    const Json& bpe = json.at("model");
    accept_only(bpe, "type", {"BPE"}, "model.");
    accept_only(bpe, "dropout", {0}, "model.");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"})
      accept_only(bpe, key, {""}, "model.");
    const auto steps = steps_of(member(json, "pre_tokenizer"), "pretokenizers");
    const bool is_byte_level = !steps.empty() && member(steps.back(), "type") == "ByteLevel";
    model_.normalizer = normalizer(json, is_byte_level);
    if (!is_byte_level) model_.pieces = piece_rules(json, model_.normalizer);
    const std::vector<std::string> words = is_byte_level ? patterns(json) : std::vector<std::string>{};

    read_vocabulary(bpe, member(json, "added_tokens").size() + member(config, "added_tokens_decoder").size());
    for (const Json& token : member(json, "added_tokens")) read_added_token(token);
    read_config(config);
    while (!is_taken_.empty() && !is_taken_[model_.tokens.size() - 1]) model_.tokens.pop_back();
    read_post_processor(json, model_);
    const auto& merges = bpe.at("merges").get_ref<const Json::array_t&>();
    model_.merges = MergeTable(merges.size());
    for (const Json& merge : merges) read_merge(merge);
    if (is_byte_level && (!merges.empty() || !model_.whole_words.empty())) compile(words);
    if (model_.normalizer.composes && model_.is_bytes()) model_.can_cut = false;
    return std::move(model_);
  }

 private:
  void compile(const std::vector<std::string>& patterns) {
    bool cuts_words = false, are_known = true;
    try {
      for (const std::string& pattern : patterns) {
        model_.splitters.emplace_back(pattern);
        const bool is_words = pattern == kGpt2Words || pattern == kLlama3Words || pattern == kQwen2Words;
        cuts_words |= is_words;
        are_known &= is_words || pattern == kEachDigit || pattern == kRunsOfDigits;
      }
    } catch (const Error& error) {
      reject_file(path_, "{}", error.reason());
    }
    if (cuts_words && are_known) model_.safe_cuts.emplace(model_.normalizer.composes ? kEndOfWord : kEndOfRun);
  }

  /// `transformers` adds the tokens that the config names, if tokenizer.json lacks them.
  void read_config(const Json& config) {
    constexpr const char* kFile = "in tokenizer_config.json, ";
    accept_only(config, "split_special_tokens", {false}, kFile);
    if (!model_.pieces) accept_only(config, "add_prefix_space", {false}, kFile);
    const std::optional<TokenId> guessed_end = model_.end_of_text;
    Json later = Json::object();
    const auto add = [&](const Json& token, const Json& id) {
      Json entry = token.is_string() ? Json{{"content", token}, {"special", true}, {"normalized", false}} : token;
      const auto content = entry.at("content").get<std::string>();
      if (added_ids_.contains(content)) return added_ids_.at(content);
      if (id.is_null() && !ids_.contains(content))
        reject_file(path_, "tokenizer_config.json names the token '{:.60}', which this file lacks", content);
      entry.erase("__type");
      Json numbered = entry;
      numbered["id"] = id.is_null() ? Json(ids_.at(content)) : id;
      read_added_token(numbered);
      later[numbered.at("id").dump()] = entry;
      return added_ids_.at(content);
    };
    for (const auto& [id, token] : member(config, "added_tokens_decoder").items()) add(token, Json::parse(id));
    for (const auto& [key, value] : config.items()) {
      if (key.ends_with("_token") && (value.is_object() || (value.is_string() && value != ""))) add(value, {});
      if (key != "additional_special_tokens" && key != "extra_special_tokens") continue;
      for (const Json& token : value) add(token, {});
    }
    const Json& end = member(config, "eos_token");
    if (end.is_object() || (end.is_string() && end != "")) model_.end_of_text = add(end, {});
    for (const auto& [content, id] : added_ids_) {
      if (end == id) model_.end_of_text = id;
    }
    if (!later.empty()) model_.later_tokens = later.dump();
    model_.ends_turns = guessed_end && model_.end_of_text != guessed_end;
    model_.is_as_its_json = later.empty() && model_.end_of_text == guessed_end;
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
    if (model_.pieces) return read_pieces(bpe, *model_.pieces);
    for (const auto& [spelling, value] : vocab) {
      const TokenId id = ids_[spelling] = claim(value);
      const std::optional<std::string> bytes = byte_level_decode(spelling);
      model_.tokens[id] = bytes.value_or(spelling);
      if (bytes && bytes->size() == 1) model_.of_byte[static_cast<unsigned char>(bytes->front())] = id;
      if (bytes && ignores_merges) model_.whole_words[*bytes] = id;
    }
    if (std::ranges::count(model_.of_byte, kNoToken) == 0) return;
    accept_only(bpe, "unk_token", {}, "model.");
    accept_only(bpe, "byte_fallback", {false}, "model.");
  }

  void read_pieces(const Json& bpe, PieceRules& rules) {
    const bool ignores_merges = bpe.value("ignore_merges", false),
               falls_back = member(bpe, "byte_fallback") == true;
    rules.splits_at_runs = !ignores_merges;
    for (const auto& [spelling, value] : bpe.at("vocab").get_ref<const Json::object_t&>()) {
      const TokenId id = ids_[spelling] = claim(value);
      const std::string& text = model_.tokens[id] = replace_all(spelling, kMetaspace, " ");
      if (text.find(' ', text.find_first_not_of(' ')) != std::string::npos) rules.splits_at_runs = false;
      if (!spelling.empty() && spelling.size() == utf8_length(spelling.front())) rules.of_character[spelling] = id;
      if (ignores_merges) model_.whole_words[spelling] = id;
    }
    for (std::size_t byte = 0; falls_back && byte < model_.of_byte.size(); ++byte) {
      const auto found = ids_.find(fmt::format("<0x{:02X}>", byte));
      if (found != ids_.end()) model_.tokens[model_.of_byte[byte] = found->second] = static_cast<char>(byte);
    }
    if (const Json& unknown = member(bpe, "unk_token"); !unknown.is_null()) {
      if (!ids_.contains(unknown.get<std::string>()))
        reject_file(path_, "model.unk_token is not in the vocabulary");
      rules.unknown = ids_.at(unknown.get<std::string>());
    }
    rules.fuses_unknown = member(bpe, "fuse_unk") == true;
    rules.splits_at_runs &= rules.of_character.contains(kMetaspace);
    model_.can_cut = rules.splits_at_runs || rules.splits_at_each_space;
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
    model_.tokens[id] = model_.pieces ? replace_all(content, kMetaspace, " ") : content;
    added_ids_[model_.added_text[id] = content] = id;
    const bool is_normalized = token.value("normalized", false);
    model_.added[is_normalized ? 1 : 0].add(is_normalized ? model_.normalizer(content) : content, id);
    model_.all_added.add(content, id);
    const bool is_ascii = std::ranges::all_of(content, [](char byte) { return utf8_length(byte) == 1; });
    if (is_normalized && model_.normalizer.changes_text() && !is_ascii) model_.can_cut = false;
    // A guess, for a file without its config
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
  WordMap<TokenId> ids_, added_ids_;  // By spelling
  std::vector<bool> is_taken_;
  std::uint32_t next_rank_ = 0;
};

}  // namespace gradus::detail
