#include "common/sources/inputs.hpp"

#include <charconv>

#include "common/cli/progress.hpp"
#include "common/embedded.hpp"
#include "common/sources/first_release_sources.hpp"
#include "common/sources/parquet.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/data/corpus.hpp"
#include "gradus/data/learn_bpe.hpp"

namespace gradus::apps {

namespace {

std::function<void(Index, Index)> progress_bar(const std::string& activity) {
  return [activity, bar = std::shared_ptr<Progress>(), shown_total = Index{-1}](Index done, Index total) mutable {
    const Index unit = total < 20'000'000 ? 1000 : 1'000'000;
    if (std::exchange(shown_total, total) != total) {
      bar = std::make_shared<Progress>(unit == 1000 ? "kB" : "MB", done / unit, total / unit);
    }
    bar->update(done / unit, activity);
  };
}

std::string counted(Index count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Reads groups of files, and keeps count.
struct Tally {
  std::vector<io::Path> files;
  Index records = 0;

  /// Also gives "a.txt and 2 more (3 files, 3 documents)".
  std::pair<data::TokenStream, std::string> read(const data::Sources& sources, const std::vector<io::Path>& group,
                                                 data::ReadOptions options) {
    std::string amount = counted(std::ssize(group), "token file");
    options.on_read = [&](Index documents, Index more_records) {
      amount = counted(std::ssize(group), "file") + ", " + counted(documents, "document");
      records += more_records;
    };
    if (options.tokenizer && sources.tokenizer) require_same_tokens(*options.tokenizer, *sources.tokenizer);
    const data::TokenStream tokens = detail::read_files(sources, group, options);
    files.insert(files.end(), group.begin(), group.end());
    return {tokens, fmt::format("{} ({})", detail::first_and_count(group), amount)};
  }
};

}  // namespace

void note_test_split(const data::Sources& sources) {
  if (!sources.test_files.empty()) note("Left out the test split: " + detail::first_and_count(sources.test_files));
}

void InputFlags::declare(Flags& flags) {
  flags.add("encoding", &encoding_, "The text's encoding, as iconv names it");
  flags.add(
      "text-field", &text_field_,
      "The field of JSON, or the column of Parquet, that has the text [text]. With it, JSON may have any name");
  flags.add("token-bits", &token_bits_, "The size of an id in token files with no header [16]")
      .one_of({"16", "32"});
  flags.add("special-tokens", &adds_special_tokens_, kSpecialTokensHelp).omit_default();
}

void InputFlags::declare_example_flags(Flags& flags) {
  takes_examples_ = true;
  flags.add("prompt-field", &prompt_field_, "The field of JSON with the text that takes no loss [prompt]")
      .omit_default();
  flags.add("completion-field", &completion_field_, "The field with the text that follows it [completion]")
      .omit_default();
}

std::optional<data::Tokenizer> InputFlags::with_special_tokens(const std::optional<data::Tokenizer>& tokenizer,
                                                               const data::Sources& sources) const {
  if (tokenizer && (sources.holds_text() || sources.files_to_score().empty()))
    return apps::with_special_tokens(*tokenizer, adds_special_tokens_);
  if (adds_special_tokens_) note("--special-tokens has no effect on token files; give it to prepare");
  return tokenizer;
}

bool InputFlags::holds_examples(const data::Sources& sources) const {
  if (prompt_field_ || completion_field_) return true;
  if (!takes_examples_ || text_field_ || sources.files_to_score().empty()) return false;
  const io::Path& file =
      (sources.training_files().empty() ? sources.files_to_score() : sources.training_files()).front();
  if (!is_regular_file(file) || detail::text_kind(file) != detail::TextKind::kJsonLines) return false;
  struct FirstRecord {
    bool is_example;
  };
  try {
    detail::for_each_record(file, encoding_, [](const detail::Json& record, const io::Path& /*place*/) {
      // One of the two fields is enough, so that the error names the other.
      throw FirstRecord{(record.contains("prompt") || record.contains("completion")) && !record.contains("text")};
    });
  } catch (const FirstRecord& first) {
    return first.is_example;
  }
  return false;
}

data::Examples InputFlags::read_examples(const std::vector<io::Path>& files,
                                         const std::optional<data::Tokenizer>& tokenizer) const {
  require(!text_field_ && !token_bits_, "flags",
          "--text-field and --token-bits do not apply to prompts and completions");
  require(!files.empty(), "flags", "name the JSON Lines of prompts and completions with --data");
  for (const io::Path& file : files) {
    require(!detail::is_token_file(file) && detail::text_kind(file) != detail::TextKind::kParquet, "flags",
            "prompts and completions are read from JSON Lines; got {}", file.string());
  }
  if (!tokenizer) fail("flags", "prompts and completions need a tokenizer; name one with --tokenizer");
  return data::read_examples(
      files, *tokenizer, {prompt_field_.value_or("prompt"), completion_field_.value_or("completion"), encoding_});
}

void note_long_examples(const std::string& name, Index context, Index cut, Index left_out) {
  if (cut + left_out == 0) return;
  note(fmt::format("--context {} is too short for some of {}: it cuts the end off {}, and leaves out {}", context,
                   name, counted(cut, "completion"), counted(left_out, "example")));
}

data::Sources InputFlags::find(const std::vector<std::string>& paths) const {
  const std::vector<io::Path> all(paths.begin(), paths.end());
  data::Sources sources = reads_as_first_release ? sources_of_first_release(all) : data::Sources::find(all);
  for (const std::string& remark : sources.remarks) note(remark);
  return sources;
}

data::ReadOptions InputFlags::options(const std::optional<data::Tokenizer>& tokenizer) const {
  return {.tokenizer = tokenizer,
          .encoding = encoding_,
          .text_field = text_field_.value_or("text"),
          .read_parquet = read_parquet,
          .on_progress = progress_bar("tokenizing"),
          .detects_json = text_field_ && !reads_as_first_release,
          .allows_nul = reads_as_first_release,
          .token_bits = std::stoll(token_bits_.value_or(reads_as_first_release ? "16" : "0"))};
}

void InputFlags::check_effect(const std::vector<io::Path>& files, Index records) const {
  if (reads_as_first_release) return;
  const std::string data = files.empty() ? "the default data" : detail::first_and_count(files);
  if (records == 0 && text_field_.value_or("text") != "text") {
    // Tokens cannot be misread for it, and a script may give them the flags that made them.
    require(!files.empty() && std::ranges::all_of(files, detail::is_token_file), "flags",
            "--text-field chooses a field of JSON or a column of Parquet, and there is neither in {}; leave it out",
            data);
    note("--text-field has no effect on " + data);
  }
  const auto lacks_header = [](const io::Path& file) {
    return detail::is_token_file(file) && !detail::has_token_header(file);
  };
  require(!token_bits_ || std::ranges::any_of(files, lacks_header), "flags",
          "--token-bits is for token files with no header, and there are none in {}; leave it out", data);
  const auto is_decoded = [](const io::Path& file) {
    return !detail::is_token_file(file) && detail::text_kind(file) != detail::TextKind::kParquet;
  };
  if (encoding_ != "UTF-8" && std::ranges::none_of(files, is_decoded)) note("--encoding has no effect on " + data);
}

data::Tokenizer InputFlags::tokenizer(const std::string& argument, const std::vector<io::Path>& texts) const {
  if (!argument.starts_with("bpe:")) return named_tokenizer(argument);
  Index size = 0;
  const char* end = argument.data() + argument.size();
  const bool is_number = std::from_chars(argument.data() + 4, end, size).ptr == end;
  require(is_number && size >= 257 && size <= 1'000'000, "flags",
          "--tokenizer bpe:N needs an N from 257 to 1000000; got '{}'", argument);
  require(!texts.empty(), "flags", "--tokenizer {} learns from text, and these are token files", argument);
  for (const io::Path& file : texts) {
    if (!is_regular_file(file))
      detail::reject_file(file, "{} reads the text twice, so it must be a file", argument);
  }
  data::ReadOptions reading = options(std::nullopt);
  reading.on_progress = progress_bar("counting words");
  data::Tokenizer learned = data::learn_bpe(texts, size, reading);
  if (learned.size() < size)
    note(fmt::format("The text has pairs for only {} of the {} ids", learned.size(), size));
  return learned;
}

data::Tokenizer InputFlags::tokenizer_for_text(const std::string& argument, std::string_view text) const {
  const auto file = detail::File::temporary();
  file.write(text);
  lseek(file.descriptor(), 0, SEEK_SET);
  return tokenizer(argument, {fmt::format("/dev/fd/{}", file.descriptor())});
}

data::TokenStream InputFlags::read_tokens(const data::Sources& sources,
                                          const std::optional<data::Tokenizer>& tokenizer) const {
  Tally tally;
  const auto [tokens, description] = tally.read(sources, sources.files_to_score(), options(tokenizer));
  check_effect(tally.files, tally.records);
  note(fmt::format("Data:  {}: {} tokens", description, tokens.size()));
  return tokens;
}

InputFlags::Reading InputFlags::read_corpus(const data::Sources& sources,
                                            const std::optional<data::Sources>& held_out,
                                            const std::optional<data::Tokenizer>& tokenizer) const {
  Tally tally;
  Reading reading;
  data::Corpus& corpus = reading.corpus;
  if (sources.files_to_score().empty()) {
    corpus.train = data::tokenize_text(embedded::default_corpus(), tokenizer.value(), "Gradus's own source code");
    reading.training = corpus.train.name() + " (1 document)";
  } else {
    detail::require_training_files(sources);
    std::tie(corpus.train, reading.training) = tally.read(sources, sources.training_files(), options(tokenizer));
  }
  note_test_split(sources);
  if (held_out || !sources.validation_files().empty()) {
    const data::Sources& other = held_out ? *held_out : sources;
    std::tie(corpus.validation, reading.validation) = tally.read(other, other.files_to_score(), options(tokenizer));
  } else {
    corpus = data::split_corpus(corpus.train);
  }
  check_effect(tally.files, tally.records);
  return reading;
}

Index document_separator(const data::TokenStream& tokens, const std::optional<data::Tokenizer>& tokenizer,
                         const data::Sources& sources) {
  // Token files were marked by the tokenizer beside them.
  const auto marker = sources.tokenizer ? named_tokenizer(*sources.tokenizer) : tokenizer;
  std::optional<Index> id = marker ? marker->end_of_text() : std::nullopt;
  if (Index first = 0; marker && !marker->start_tokens().empty() && tokens.size() > 0) {
    tokens.read(0, {&first, 1});
    if (first == marker->start_tokens().front()) id = first;
  }
  if (!id)
    fail("flags", "--mask-documents needs a tokenizer that has an end-of-text token; name one with --tokenizer");
  std::vector<Index> ids(static_cast<std::size_t>(std::clamp<Index>(tokens.size() - 1, 0, Index{1} << 20)));
  if (!ids.empty()) tokens.read(1, ids);
  if (std::ranges::find(ids, *id) == ids.end())
    note(fmt::format("--mask-documents has no effect on the first {} tokens of {}, which are one document",
                     ids.size() + 1, tokens.name()));
  return *id;
}

}  // namespace gradus::apps
