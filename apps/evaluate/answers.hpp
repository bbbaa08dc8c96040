#pragma once

// Scores a model by whether the answers that it writes are the right ones.

#include <algorithm>
#include <string>
#include <vector>

#include "common/cli/progress.hpp"
#include "gradus/data/examples.hpp"
#include "gradus/nn/generate/generator.hpp"

namespace gradus::apps {

struct OpenQuestion {
  std::vector<Index> prompt;
  std::string expected;
  bool is_chat;
  std::string written{};

  bool is_right() const { return written == expected; }
};

inline std::string trimmed(std::string text) {
  return text.erase(text.find_last_not_of(" \t\r\n") + 1).erase(0, text.find_first_not_of(" \t\r\n"));
}

/// A record's completion, or the last turn of its conversation, is the answer.
inline std::vector<OpenQuestion> read_open_questions(const std::vector<io::Path>& files,
                                                     const data::Tokenizer& tokenizer,
                                                     const data::ExampleOptions& options) {
  std::vector<OpenQuestion> questions;
  detail::for_each_example(files, options, [&](const detail::Conversation& example, const io::Path& place) {
    detail::Json messages = example.messages;
    if (messages.size() < 2 || messages.back().at("role") != "assistant")
      detail::reject_file(place, "a conversation must end with the assistant's answer, after another turn");
    const std::string expected = trimmed(messages.back().at("content")), first = messages.front().at("content");
    messages.erase(messages.size() - 1);
    if (!example.is_plain && !options.chat) detail::reject_file(place, "a conversation needs a chat template");
    const bool is_as_given = example.is_plain && (!options.chat || options.chat->has_markers(first));
    questions.push_back(
        {is_as_given ? tokenizer.encode(first) : options.chat->encode(options.chat->render(messages, true)),
         expected, options.chat.has_value()});
    if (questions.back().prompt.empty() || expected.empty())
      detail::reject_file(place, "the prompt and the answer must not be empty");
  });
  if (questions.empty()) detail::reject_file(files.front(), "the file has no questions");
  return questions;
}

/// A model with no template may never stop, so its answer has only as many lines as the right one.
inline std::string answer_in(const std::string& text, const OpenQuestion& question) {
  const std::string all = trimmed(text);
  std::size_t end = all.find('\n');
  for (auto left = std::ranges::count(question.expected, '\n'); left > 0 && end != std::string::npos; --left)
    end = all.find('\n', end + 1);
  return question.is_chat ? all : trimmed(all.substr(0, end));
}

/// Takes the likeliest tokens, and 16 more than twice those of the right answer at most.
template <Floating T, Device D>
void write_answers(const nn::Gpt<T, D>& model, const data::Tokenizer& tokenizer, const std::vector<Index>& stop_ids,
                   Index batch, std::vector<OpenQuestion>& questions) {
  const auto allowed = [&](const OpenQuestion& question) -> Index {
    return 2 * std::ssize(tokenizer.encode_continuation(question.expected)) + 16;
  };
  Progress progress("question", 0, std::ssize(questions));
  for (Index first = 0; first < std::ssize(questions); first += batch) {
    const auto part = std::span(questions.begin() + first,
                                questions.begin() + std::min<Index>(first + batch, std::ssize(questions)));
    nn::Sampling sampling{.temperature = 0, .vocab = tokenizer.size(), .stop_ids = stop_ids};
    std::vector<std::vector<Index>> prompts;
    for (const OpenQuestion& question : part) {
      prompts.push_back(question.prompt);
      sampling.most_tokens = std::max(sampling.most_tokens, allowed(question));
    }
    const auto generator = nn::Generator<T, D>(model, prompts, sampling).run();
    for (Index row = 0; OpenQuestion & question : part) {
      const std::vector<Index> ids = generator.tokens(row++);
      std::string bytes;
      for (const Index id :
           std::span(ids).first(static_cast<std::size_t>(std::min<Index>(std::ssize(ids), allowed(question)))))
        bytes += std::ranges::count(stop_ids, id) > 0 ? "" : tokenizer.token_bytes(id);
      question.written = answer_in(data::valid_utf8(bytes), question);
    }
    progress.update(first + std::ssize(part), "");
  }
}

}  // namespace gradus::apps
