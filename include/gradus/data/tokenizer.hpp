#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gradus/data/byte_level.hpp"
#include "gradus/data/utf8.hpp"
#include "gradus/io/json.hpp"

namespace gradus::data {

/// Text to token ids and back.
class Tokenizer {
 public:
  /// 257 ids: each byte's value, and 256 for the end of a text.
  static Tokenizer bytes() {
    Tokenizer tokenizer;
    for (int byte = 0; byte < 256; ++byte) tokenizer.tokens_.emplace_back(1, static_cast<char>(byte));
    tokenizer.tokens_.emplace_back("<|endoftext|>");
    return tokenizer;
  }

  /// From a tokenizer.json, or from a folder that has one.
  static Tokenizer load(const io::Path& place) {
    const io::Path path = std::filesystem::is_directory(place) ? place / "tokenizer.json" : place;
    const detail::MappedFile file(path);
    file.reject_lfs_pointer();
    return from_json(file.bytes(), path);
  }

  /// From the text of a tokenizer.json. Errors name `path`.
  static Tokenizer from_json(std::string_view text, const io::Path& path) {
    return detail::with_json(text, path, [&](const detail::Json& json) {
      const detail::Json ours = detail::Json::parse(bytes().to_json());
      if (json.at("model").at("vocab") != ours["model"]["vocab"] || !json.at("model").at("merges").empty()) {
        detail::reject_file(path, "only the tokenizer 'bytes' is supported");
      }
      return bytes();
    });
  }

  Index size() const { return std::ssize(tokens_); }
  std::optional<Index> end_of_text() const { return size() - 1; }

  std::vector<Index> encode(std::string_view text) const {
    std::vector<Index> ids;
    ids.reserve(text.size());
    for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
    return ids;
  }

  /// It may be part of a character. To print tokens one by one, pass their bytes through a Utf8Stream.
  const std::string& token_bytes(Index id) const {
    require(id >= 0 && id < size(), "decode", "an id must be in [0, {}); got {}", size(), id);
    return tokens_[static_cast<std::size_t>(id)];
  }

  /// Always valid UTF-8.
  std::string decode(std::span<const Index> ids) const {
    std::string joined;
    for (const Index id : ids) joined += token_bytes(id);
    return valid_utf8(joined);
  }

  /// The text of a tokenizer.json.
  std::string to_json() const {
    using detail::Json;
    Json vocab;
    for (Index id = 0; id < size(); ++id) vocab[detail::spell_bytes(token_bytes(id))] = id;
    const Json byte_level{
        {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", true}};
    const Json end{{"id", size() - 1},     {"content", tokens_.back()}, {"special", true}, {"normalized", false},
                   {"single_word", false}, {"lstrip", false},           {"rstrip", false}};
    return Json{{"version", "1.0"},
                {"added_tokens", Json::array({end})},
                {"pre_tokenizer", byte_level},
                {"decoder", byte_level},
                {"model", {{"type", "BPE"}, {"vocab", vocab}, {"merges", Json::array()}}}}
        .dump();
  }

  /// The files by which `transformers` finds this tokenizer in a model folder.
  std::map<std::string, std::string> model_files() const {
    const detail::Json config{{"tokenizer_class", "PreTrainedTokenizerFast"},
                              {"eos_token", tokens_.back()},
                              {"bos_token", tokens_.back()},
                              {"model_input_names", detail::Json::array({"input_ids", "attention_mask"})}};
    return {{"tokenizer.json", to_json()}, {"tokenizer_config.json", config.dump(2) + "\n"}};
  }

 private:
  Tokenizer() = default;

  std::vector<std::string> tokens_;
};

}  // namespace gradus::data
