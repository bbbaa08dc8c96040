#pragma once

// Conversations as tokens, by a model's chat template. The caller brings the template engine.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "gradus/data/tokenizer.hpp"

namespace gradus::data {

class Chat {
 public:
  /// The template's text for a list of {"role", "content"}; with `opens_answer`, up to the assistant's first word.
  using Render = std::function<std::string(const detail::Json& messages, bool opens_answer)>;

  /// A conversation's ids, and the ranges [first, end) of them that are the assistant's.
  struct Turns {
    std::vector<Index> ids;
    std::vector<std::pair<Index, Index>> answers;
  };

  /// A template writes its own start token.
  Chat(const Tokenizer& tokenizer, Render renderer)
      : render(std::move(renderer)), tokenizer_(tokenizer.with_special_tokens(false)) {
    const std::string probe = "\xEE\x80\x80", sample = render(detail::Json::array({message("user", probe)}), true);
    const std::size_t at = sample.rfind(probe);
    require(at != std::string::npos, "chat", "the chat template leaves the user's message out");
    for (const Index id : encode(sample)) {
      if (tokenizer_.is_added(id)) markers_.push_back(tokenizer_.token_bytes(id));
    }
    const std::size_t first = sample.find_first_not_of(" \n", at + probe.size());
    if (first != std::string::npos)
      markers_.push_back(sample.substr(first, sample.find_last_not_of(" \n") + 1 - first));
  }

  static detail::Json message(const char* role, const std::string& content) {
    return {{"role", role}, {"content", content}};
  }

  std::vector<Index> encode(const std::string& text) const { return tokenizer_.encode(text); }

  /// Whether someone has applied the template already: the text has one of its special tokens, or its words that
  /// open an answer.
  bool has_markers(const std::string& text) const {
    return std::ranges::any_of(markers_,
                               [&](const std::string& marker) { return text.find(marker) != std::string::npos; });
  }

  /// The assistant's turns from message `first` on, each up to its end token. That is usually one text. If the
  /// template rewrites earlier turns, as by dropping their reasoning, a turn gets the text in which it was written.
  std::vector<Turns> turns(const detail::Json& messages, std::size_t first = 0) const {
    std::vector<Turns> all;
    detail::Json so_far = detail::Json::array();
    for (const detail::Json& next : messages) {
      const bool is_answer = next.at("role") == "assistant" && so_far.size() >= std::max<std::size_t>(first, 1);
      const std::string question = is_answer ? render(so_far, true) : "";
      so_far.push_back(next);
      if (!is_answer) continue;
      const std::vector<Index> ids = encode(render(so_far, false));
      const auto shared = [&](const std::vector<Index>& other) {
        return std::ranges::mismatch(ids, other).in1 - ids.begin();
      };
      const Index start = shared(encode(question));
      const auto end_token =
          std::find_if(ids.rbegin(), ids.rend() - start, [this](Index id) { return tokenizer_.is_added(id); });
      const Index end = end_token == ids.rend() - start ? std::ssize(ids) : ids.rend() - end_token;
      if (all.empty() || shared(all.back().ids) < all.back().answers.back().second ||
          start < all.back().answers.back().second)
        all.emplace_back();
      all.back().ids = ids;
      all.back().answers.emplace_back(start, end);
    }
    return all;
  }

  Render render;

 private:
  Tokenizer tokenizer_;
  std::vector<std::string> markers_;
};

/// For a model that has no template: each turn under its role, and the end token after each answer.
inline Tokenizer with_simple_chat_template(const Tokenizer& tokenizer) {
  require(tokenizer.end_of_text().has_value(), "chat",
          "conversations need a tokenizer that has an end-of-text token");
  return tokenizer.with_chat_template(
      {std::string(tokenizer.adds_start_tokens() ? "{{ bos_token }}" : "") +
       R"({% for message in messages %}{{ '### ' + message.role + '\n' + message.content }})"
       R"({{ eos_token if message.role == 'assistant' else '\n' }}{% endfor %})"
       R"({% if add_generation_prompt %}{{ '### assistant\n' }}{% endif %})"});
}

}  // namespace gradus::data
