#pragma once

// The public Tokenizer class, compatible with Hugging Face's tokenizer.json.

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gradus/data/tokenizer/encoder.hpp"
#include "gradus/data/tokenizer/learned_tokens.hpp"
#include "gradus/data/tokenizer/tokenizer_config.hpp"
#include "gradus/io/staged_files.hpp"

namespace gradus {

namespace detail {
struct TokenizerInternals;
class DocumentMarks;
}  // namespace detail

namespace data {

/// The Jinja text that spells out a conversation, and the variables beside `messages` that it may use.
struct ChatTemplate {
  std::string text{};
  std::map<std::string, std::string> tokens{};  ///< bos_token, eos_token, unk_token and pad_token
};

/// BPE: text to token ids and back. Copies are cheap, and threads may share one.
class Tokenizer {
 public:
  /// 257 ids: each byte's value, and 256 for the end of a text.
  static Tokenizer bytes() { return from_json(detail::tokenizer_json({}), "bytes"); }

  /// From a tokenizer.json, or from a folder that has one. The files beside it name the token that ends a text.
  static Tokenizer load(const io::Path& place) {
    const io::Path path = std::filesystem::is_directory(place) ? place / "tokenizer.json" : place;
    detail::require_whole_model(path.parent_path());
    const detail::MappedFile file(path);
    file.reject_lfs_pointer();
    return from_json(file.bytes(), path,
                     path.filename() == "tokenizer.json" ? detail::tokenizer_config_in(path.parent_path()) : "{}");
  }

  /// From the text of a tokenizer.json, and of a tokenizer_config.json. Errors name `path`.
  static Tokenizer from_json(std::string_view text, const io::Path& path, std::string_view config = "{}") {
    const auto settings = detail::with_json(config, path, [](const detail::Json& json) { return json; });
    auto model = detail::with_json(text, path, [&](const detail::Json& json) {
      return std::make_shared<detail::BpeModel>(detail::TokenizerReader(path).read(json, settings));
    });
    model->json = text.substr(text.find('{'));  // `tokenizers` refuses a byte-order mark.
    Tokenizer tokenizer(std::move(model));
    return tokenizer.with_chat_template(
        {detail::chat_template_in(settings, path), detail::special_names_in(settings)});
  }

  Index size() const { return std::ssize(model_->tokens); }
  std::optional<Index> end_of_text() const { return model_->end_of_text; }

  /// What the post-processor of `tokenizers` puts before a text, such as <s>.
  std::vector<Index> start_tokens() const { return {model_->start_tokens.begin(), model_->start_tokens.end()}; }

  /// A copy that starts each text with them, once.
  Tokenizer with_special_tokens(bool enabled = true) const {
    Tokenizer copy = *this;
    copy.adds_start_ = enabled;
    return copy;
  }
  bool adds_start_tokens() const { return adds_start_ && !model_->start_tokens.empty(); }

  /// Null unless it is a chat model's.
  const ChatTemplate* chat_template() const { return chat_.get(); }

  /// A copy with that template, or with none if its text is empty. The start and end tokens default to our own.
  Tokenizer with_chat_template(ChatTemplate chat) const {
    const auto& names = model_->added_text;
    if (const auto id = model_->end_of_text) chat.tokens.emplace("eos_token", names.at(*id));
    if (const auto& ids = model_->start_tokens; !ids.empty() && names.contains(ids[0]))
      chat.tokens.emplace("bos_token", names.at(ids[0]));
    Tokenizer copy = *this;
    copy.chat_ = chat.text.empty() ? nullptr : std::make_shared<const ChatTemplate>(std::move(chat));
    return copy;
  }

  /// Whether it is a token such as <|endoftext|>, which BPE never makes.
  bool is_added(Index id) const { return model_->added_text.contains(static_cast<detail::TokenId>(id)); }

  /// By default it adds no token of its own. An added token such as <|endoftext|> in the text becomes its id.
  std::vector<Index> encode(std::string_view text) const { return encode(text, false); }

  /// For text that follows other text: with no start token, and no space of SentencePiece's before it.
  std::vector<Index> encode_continuation(std::string_view text) const { return encode(text, true); }

  /// It may be part of a character. To print tokens one by one, pass their bytes through a Utf8Stream.
  const std::string& token_bytes(Index id) const {
    require(id >= 0 && id < size(), "decode", "an id must be in [0, {}); got {}", size(), id);
    return model_->tokens[static_cast<std::size_t>(id)];
  }

  /// Always valid UTF-8, and without the space that SentencePiece puts before a text.
  std::string decode(std::span<const Index> ids) const {
    std::string joined;
    for (const Index id : ids) joined += token_bytes(id);
    if (model_->pieces && model_->pieces->strips_first_space && joined.starts_with(' ')) joined.erase(0, 1);
    return valid_utf8(joined);
  }

  /// The text of a tokenizer.json.
  const std::string& to_json() const& { return model_->json; }
  std::string to_json() const&& { return to_json(); }

  /// Whether each id stands for the same bytes in both.
  bool has_tokens_of(const Tokenizer& other) const { return model_->tokens == other.model_->tokens; }

  /// The files by which `transformers` finds this tokenizer in a model folder.
  std::map<std::string, std::string> model_files() const {
    detail::Json config{{"tokenizer_class", "PreTrainedTokenizerFast"},
                        {"model_input_names", detail::Json::array({"input_ids", "attention_mask"})}};
    const auto& names = model_->added_text;
    if (const auto id = model_->end_of_text) config["bos_token"] = config["eos_token"] = names.at(*id);
    if (const auto& ids = model_->start_tokens; !ids.empty() && names.contains(ids[0]))
      config["bos_token"] = names.at(ids[0]);
    if (!model_->later_tokens.empty()) config["added_tokens_decoder"] = detail::Json::parse(model_->later_tokens);
    if (chat_) {
      config.erase("bos_token");
      config.update(chat_->tokens);
      config["chat_template"] = chat_->text;
    }
    return {{"tokenizer.json", to_json()}, {"tokenizer_config.json", config.dump(2) + "\n"}};
  }

 private:
  friend detail::TokenizerInternals;
  friend detail::DocumentMarks;
  explicit Tokenizer(std::shared_ptr<const detail::BpeModel> model) : model_(std::move(model)) {}

  std::vector<Index> encode(std::string_view text, bool continues) const {
    std::vector<detail::TokenId> ids;
    detail::Encoder(model_, text.size() / 8).append(text, ids, continues);
    if (!continues && lacks_start(ids))
      ids.insert(ids.begin(), model_->start_tokens.begin(), model_->start_tokens.end());
    return {ids.begin(), ids.end()};
  }

  bool lacks_start(std::span<const detail::TokenId> ids) const {
    const auto& start = model_->start_tokens;
    return adds_start_ && (repeats_start_ || std::ranges::mismatch(start, ids).in1 != start.end());
  }

  std::shared_ptr<const detail::BpeModel> model_;
  std::shared_ptr<const ChatTemplate> chat_;
  bool adds_start_ = false, repeats_start_ = false;
};

}  // namespace data

struct detail::TokenizerInternals {
  static const std::shared_ptr<const BpeModel>& model(const data::Tokenizer& tokenizer) { return tokenizer.model_; }
  /// For the runs of 0.1, where a text that had its start token got a second.
  static void repeat_start_tokens(data::Tokenizer& tokenizer) { tokenizer.repeats_start_ = true; }
};

}  // namespace gradus
