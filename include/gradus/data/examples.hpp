#pragma once

// Prompts with their completions, for supervised fine-tuning.

#include <string>
#include <vector>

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

  /// The context that holds each of them whole. An example's last token is only a target.
  Index longest_input() const { return std::max<Index>(std::ranges::max(list, {}, &Example::size).size - 1, 1); }

  /// The examples [first, last), of which there must be at least one.
  Examples slice(Index first, Index last) const {
    Examples part{{}, {list.begin() + first, list.begin() + last}};
    const Index offset = part.list.front().start;
    part.tokens = tokens.slice(offset, part.list.back().start + part.list.back().size);
    for (Example& example : part.list) example.start -= offset;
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
};

}  // namespace gradus::data

namespace gradus::detail {

/// How many of the last examples validate, if there are no others to do so.
inline Index default_validation_examples(Index count) { return std::clamp<Index>(count / 10, 1, 1000); }

/// Calls consume(prompt, completion, place) for each record.
inline void for_each_example(const std::vector<io::Path>& files, const data::ExampleOptions& options,
                             FunctionRef<const std::string&, const std::string&, const io::Path&> consume) {
  for (const io::Path& file : files) {
    if (options.format_of(file) == data::Format::kParquet)
      reject_file(file, "prompts and completions are read from JSON or CSV");
    const auto take = [&](const Json& record, const io::Path& place) {
      const auto text = [&](const std::string& name, const char* advice) {
        return text_of(field_of(record, name, place, advice), name, place);
      };
      const std::string prompt = text(options.prompt_field, "choose one with --prompt-field from");
      consume(prompt, text(options.completion_field, "choose one with --completion-field from"), place);
    };
    std::vector<std::string> columns{options.prompt_field, options.completion_field};
    if (options.format_of(file) != data::Format::kCsv) columns.clear();
    for_each_record(file, options.encoding, take, columns);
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

/// From JSON, CSV or prepared token files. A prompt has the ids that it would have alone, and an end-of-text id
/// follows each completion that does not end with one.
inline Examples read_examples(const std::vector<io::Path>& files, const Tokenizer& tokenizer,
                              const ExampleOptions& options = {}) {
  require(!files.empty(), "read", "there are no files of examples");
  if (detail::is_token_file(files.front())) return detail::open_examples(files);
  const detail::DocumentMarks marks(tokenizer);
  detail::TokenSpool spool(tokenizer.size());
  Examples examples;
  detail::for_each_example(
      files, options, [&](const std::string& question, const std::string& completion, const io::Path& place) {
        std::vector<Index> ids = tokenizer.encode(question);
        const Index prompt = std::ssize(ids);
        for (const Index id :
             prompt == 0 ? tokenizer.encode(completion) : tokenizer.encode_continuation(completion))
          ids.push_back(id);
        if (ids.empty()) detail::reject_file(place, "both the prompt and the completion are empty");
        marks.close(ids, prompt);
        examples.list.push_back({spool.size(), prompt, std::ssize(ids)});
        spool.append<Index>(ids);
      });
  if (examples.list.empty()) detail::reject_file(files.front(), "the file has no examples");
  examples.tokens = spool.finish(files.front().string() + (files.size() > 1 ? " and the rest" : ""));
  return examples;
}

}  // namespace gradus::data
