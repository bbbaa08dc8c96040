#pragma once

// Prompts with their completions, and conversations, for supervised fine-tuning.

#include <string>
#include <vector>

#include "gradus/data/chat.hpp"
#include "gradus/data/corpus/records.hpp"
#include "gradus/data/read_options.hpp"
#include "gradus/data/token_file.hpp"
#include "gradus/data/tokenizer/document_marks.hpp"

namespace gradus::data {

struct Examples {
  struct Example {
    Index start, prompt, size;  ///< Its first token's place; its tokens in the prompt, and in all
  };

  TokenStream tokens;  ///< Of all of them, one after another
  std::vector<Example> list;
  /// The places of the tokens after a prompt that take no loss either, such as a user's later turns; in order
  std::vector<Index> unscored{};

  /// Those among the places [first, end).
  std::span<const Index> unscored_in(Index first, Index end) const {
    return {std::ranges::lower_bound(unscored, first), std::ranges::lower_bound(unscored, end)};
  }

  /// The context that holds each of them whole. An example's last token is only a target.
  Index longest_input() const { return std::max<Index>(std::ranges::max(list, {}, &Example::size).size - 1, 1); }

  /// The examples [first, last), of which there must be at least one.
  Examples slice(Index first, Index last) const {
    Examples part{{}, {list.begin() + first, list.begin() + last}};
    const Index offset = part.list.front().start;
    part.tokens = tokens.slice(offset, part.list.back().start + part.list.back().size);
    for (Example& example : part.list) example.start -= offset;
    for (const Index place : unscored_in(offset, offset + part.tokens.size()))
      part.unscored.push_back(place - offset);
    return part;
  }

  /// Those that start within the first `count` tokens, which must be positive.
  Examples starting_before(Index count) const {
    return slice(0, std::ranges::count_if(list, [&](const Example& example) { return example.start < count; }));
  }
};

struct ExampleOptions {
  std::string prompt_field = "prompt", completion_field = "completion";
  std::string encoding = "UTF-8";
  FormatOf format_of = detail::format_by_name;  ///< All but CSV is read as JSON.
  std::optional<Chat> chat{};                   ///< With it a prompt is a user's turn. Conversations need it.
};

}  // namespace gradus::data

namespace gradus::detail {

/// How many of the last examples validate, if there are no others to do so.
inline Index default_validation_examples(Index count) { return std::clamp<Index>(count / 10, 1, 1000); }

/// Whether a record has "messages", or lists of them as its prompt and completion.
inline bool is_conversation(const Json& record, const data::ExampleOptions& options) {
  return record.contains(options.completion_field) ? record.at(options.completion_field).is_array()
                                                   : record.contains("messages");
}

inline const Json& messages_of(const Json& record, const std::string& name, const io::Path& place) {
  const Json& messages = field_of(record, name, place);
  if (!messages.is_array())
    reject_file(place, "'{}' must be a list of messages; got {}", name, messages.type_name());
  bool has_tools = !record.value("tools", Json()).empty();
  for (const Json& message : messages) {
    has_tools = has_tools || (message.is_object() && !message.value("tool_calls", Json()).empty());
    if (has_tools) reject_file(place, "conversations with tools are not supported");
    for (const char* key : {"role", "content"}) text_of(field_of(message, key, place), key, place);
  }
  return messages;
}

/// Any record as a conversation. The loss starts at the message `first`.
struct Conversation {
  Json messages;
  std::size_t first;
  bool is_plain;  // Whether it was two strings
};

inline void for_each_example(const std::vector<io::Path>& files, const data::ExampleOptions& options,
                             FunctionRef<const Conversation&, const io::Path&> consume) {
  for (const io::Path& file : files) {
    if (options.format_of(file) == data::Format::kParquet)
      reject_file(file, "prompts and completions are read from JSON or CSV");
    const auto take = [&](const Json& record, const io::Path& place) {
      if (!is_conversation(record, options)) {
        const auto turn = [&](const char* role, const std::string& name, const char* advice) {
          return data::Chat::message(role, text_of(field_of(record, name, place, advice), name, place));
        };
        const Json question = turn("user", options.prompt_field, "choose one with --prompt-field from");
        const Json answer = turn("assistant", options.completion_field, "choose one with --completion-field from");
        return consume({Json::array({question, answer}), 1, true}, place);
      }
      if (!record.contains(options.completion_field))
        return consume({messages_of(record, "messages", place), 0, false}, place);
      Json messages = messages_of(record, options.prompt_field, place);
      const std::size_t first = messages.size();
      for (const Json& message : messages_of(record, options.completion_field, place)) messages.push_back(message);
      consume({messages, first, false}, place);
    };
    std::vector<std::string> columns{options.prompt_field, options.completion_field};
    if (options.format_of(file) != data::Format::kCsv) columns.clear();
    for_each_record(file, options.encoding, take, columns);
  }
}

/// A prompt has the ids that it would have alone, and an end-of-text id follows a completion that lacks one.
inline data::Chat::Turns joined_turns(const data::Tokenizer& tokenizer, const std::string& prompt,
                                      const std::string& completion, const io::Path& place) {
  std::vector<Index> ids = tokenizer.encode(prompt);
  const Index start = std::ssize(ids);
  for (const Index id : start == 0 ? tokenizer.encode(completion) : tokenizer.encode_continuation(completion))
    ids.push_back(id);
  if (ids.empty()) reject_file(place, "both the prompt and the completion are empty");
  DocumentMarks(tokenizer).close(ids, start);
  return {ids, {{start, std::ssize(ids)}}};
}

inline std::vector<data::Chat::Turns> turns_of(const Conversation& example, const data::Tokenizer& tokenizer,
                                               const std::optional<data::Chat>& chat, const io::Path& place) {
  const Json& messages = example.messages;
  if (example.is_plain && (!chat || chat->has_markers(messages[0]["content"])))
    return {joined_turns(tokenizer, messages[0]["content"], messages[1]["content"], place)};
  if (!chat) reject_file(place, "a conversation needs a chat template");
  try {
    auto all = chat->turns(messages, example.first);
    require(!all.empty(), "chat", "it has no turn of the assistant to learn from, after another's");
    return all;
  } catch (const Error& error) {
    reject_file(place, "{}", error.reason());
  }
}

inline bool holds_prepared_examples(const io::Path& file) {
  return is_token_file(file) && exists(sidecar_of(file, kExampleSizes));
}

/// From the token files that `prepare` made of examples.
inline data::Examples open_examples(const std::vector<io::Path>& files) {
  data::Examples examples;
  for (const io::Path& file : files) {
    Index start = examples.tokens.size();
    examples.tokens.append(data::open_token_file(file));
    for (const Index place : read_sidecar(file, kUnscored)) {
      if (place < 0 || place >= examples.tokens.size() - start ||
          (!examples.unscored.empty() && start + place <= examples.unscored.back()))
        reject_file(file, "{} must list places of this file, in order", sidecar_of(file, kUnscored).string());
      examples.unscored.push_back(start + place);
    }
    const std::vector<Index> sizes = read_sidecar(file, kExampleSizes);
    for (std::size_t i = 0; i + 1 < sizes.size(); start += sizes[i + 1], i += 2) {
      if (sizes[i] < 0 || sizes[i] >= sizes[i + 1] || sizes[i + 1] > examples.tokens.size() - start) break;
      examples.list.push_back({start, sizes[i], sizes[i + 1]});
    }
    if (start != examples.tokens.size() || sizes.empty())
      reject_file(file, "{} must list the prompts and completions of this file",
                  sidecar_of(file, kExampleSizes).string());
  }
  return examples;
}

}  // namespace gradus::detail

namespace gradus::data {

/// From JSON, CSV or prepared token files.
inline Examples read_examples(const std::vector<io::Path>& files, const Tokenizer& tokenizer,
                              const ExampleOptions& options = {}) {
  require(!files.empty(), "read", "there are no files of examples");
  if (detail::is_token_file(files.front())) return detail::open_examples(files);
  detail::TokenSpool spool(tokenizer.size());
  Examples examples;
  detail::for_each_example(files, options, [&](const detail::Conversation& example, const io::Path& place) {
    for (const auto& [ids, answers] : detail::turns_of(example, tokenizer, options.chat, place)) {
      examples.list.push_back({spool.size(), answers.front().first, std::ssize(ids)});
      for (std::size_t turn = 0; turn < answers.size(); ++turn) {
        const Index next = turn + 1 < answers.size() ? answers[turn + 1].first : std::ssize(ids);
        for (Index at = answers[turn].second; at < next; ++at) examples.unscored.push_back(spool.size() + at);
      }
      spool.append<Index>(ids);
    }
  });
  if (examples.list.empty()) detail::reject_file(files.front(), "the file has no examples");
  examples.tokens = spool.finish(files.front().string() + (files.size() > 1 ? " and the rest" : ""));
  return examples;
}

}  // namespace gradus::data
