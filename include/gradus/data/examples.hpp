#pragma once

// Prompts with their completions, for supervised fine-tuning.

#include <string>
#include <vector>

#include "gradus/data/records.hpp"
#include "gradus/data/token_file.hpp"
#include "gradus/data/tokenizer.hpp"

namespace gradus::data {

struct Examples {
  struct Example {
    Index start, prompt, size;  ///< Its first token's place; its tokens in the prompt, and in all
  };

  TokenStream tokens;  ///< Of all of them, one after another
  std::vector<Example> list;

  /// The examples [first, last), of which there must be at least one.
  Examples slice(Index first, Index last) const {
    Examples part{{}, {list.begin() + first, list.begin() + last}};
    const Index offset = part.list.front().start;
    part.tokens = tokens.slice(offset, part.list.back().start + part.list.back().size);
    for (Example& example : part.list) example.start -= offset;
    return part;
  }
};

struct ExampleOptions {
  std::string prompt_field = "prompt", completion_field = "completion";
  std::string encoding = "UTF-8";
};

/// From JSON Lines. A prompt has the ids that it would have alone, and an end-of-text id follows each completion
/// that does not end with one.
inline Examples read_examples(const std::vector<io::Path>& files, const Tokenizer& tokenizer,
                              const ExampleOptions& options = {}) {
  const std::optional<Index> end = tokenizer.end_of_text();
  if (!end) fail("read", "completions need a tokenizer that has an end-of-text token");
  require(!files.empty(), "read", "there are no files of examples");
  detail::TokenSpool spool(tokenizer.size());
  Examples examples;
  for (const io::Path& file : files) {
    detail::for_each_record(file, options.encoding, [&](const detail::Json& record, const io::Path& place) {
      const auto text = [&](const std::string& name, const char* advice) {
        return detail::text_of(detail::field_of(record, name, place, advice), name, place);
      };
      std::vector<Index> ids = tokenizer.encode(text(options.prompt_field, "choose one with --prompt-field from"));
      const Index prompt = std::ssize(ids);
      const std::string completion = text(options.completion_field, "choose one with --completion-field from");
      for (const Index id : prompt == 0 ? tokenizer.encode(completion) : tokenizer.encode_continuation(completion))
        ids.push_back(id);
      if (ids.empty()) detail::reject_file(place, "both the prompt and the completion are empty");
      if (std::ssize(ids) == prompt || ids.back() != *end) ids.push_back(*end);
      examples.list.push_back({spool.size(), prompt, std::ssize(ids)});
      spool.append<Index>(ids);
    });
  }
  if (examples.list.empty()) detail::reject_file(files.front(), "the file has no examples");
  examples.tokens = spool.finish(files.front().string() + (files.size() > 1 ? " and the rest" : ""));
  return examples;
}

}  // namespace gradus::data
