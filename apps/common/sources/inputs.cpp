#include "common/sources/inputs.hpp"

#include <charconv>

#include "common/cli/progress.hpp"
#include "common/embedded.hpp"
#include "common/sources/earlier_data_rules.hpp"
#include "common/sources/parquet.hpp"
#include "common/sources/prompter.hpp"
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

/// Another name for an open file, which reads it from its start.
io::Path path_of(const detail::File& file) {
  lseek(file.descriptor(), 0, SEEK_SET);
  return fmt::format("/dev/fd/{}", file.descriptor());
}

Index examples_held_out(Index count, std::optional<double> share) {
  if (!share) return detail::default_validation_examples(count);
  return *share == 0 ? 0 : std::max<Index>(std::llround(*share * static_cast<double>(count)), 1);
}

/// The prompts and completions that train, as JSON Lines of texts.
void write_training_texts(const detail::File& out, const std::vector<io::Path>& files,
                          const data::ExampleOptions& options, std::optional<double> share) {
  Index count = 0;
  detail::for_each_example(files, options, [&](const auto&... /*example*/) { ++count; });
  Index left = count - examples_held_out(count, share);
  detail::for_each_example(files, options, [&](const detail::Conversation& example, const io::Path& /*place*/) {
    if (left-- <= 0) return;
    for (const detail::Json& message : example.messages)
      out.write(detail::Json{{"text", message.at("content")}}.dump() + "\n");
  });
}

io::Path first_file(const data::Sources& sources) {
  return sources.training_files().empty() ? sources.files_to_score().front() : sources.training_files().front();
}

}  // namespace

void ChosenTokenizer::require_unlearned(const data::TokenStream& validation) const {
  if (unlearned_bytes == std::numeric_limits<Index>::max()) return;
  Index bytes = 0;
  std::vector<Index> ids;
  for (Index first = 0; first < validation.size(); first += std::ssize(ids)) {
    ids.resize(static_cast<std::size_t>(std::min<Index>(65536, validation.size() - first)));
    validation.read(first, ids);
    for (const Index id : ids) bytes += id == tokenizer.end_of_text() ? 0 : std::ssize(tokenizer.token_bytes(id));
  }
  require(bytes <= unlearned_bytes, "flags",
          "the end of the data is unlike the rest, so the tokens that validate reach into the text that the "
          "tokenizer was learned from; put the validation text into a file of its own, called val.txt");
}

void note_test_split(const data::Sources& sources) {
  if (!sources.test_files.empty()) note("Left out the test split: " + detail::first_and_count(sources.test_files));
}

void InputFlags::declare(Flags& flags) {
  flags.add("format", &format_, "What the files hold, if their names do not say, as a pipe's does not")
      .one_of({"text", "jsonl", "json", "csv", "tsv", "parquet"});
  flags.add("encoding", &encoding_, "The text's encoding, as iconv names it");
  flags.add("text-field", &text_field_,
            "The field or column that has the text [text]. With it, JSON may have any name");
  flags.add("prompt-field", &prompt_field_, "The field or column with the text that takes no loss [prompt]");
  flags.add("completion-field", &completion_field_, "The one with the text that follows it [completion]");
  flags.add("token-bits", &token_bits_, "The size of an id in token files with no header [16]")
      .one_of({"16", "32"});
  flags.add("splits", &splits_, "Hold out the files with names such as val and test [true]").omit_default();
  flags.add("special-tokens", &adds_special_tokens, kSpecialTokensHelp).omit_default();
  flags.add("raw", &is_raw, "Apply no chat template to prompts and completions").omit_default();
  flags.add("data-rules", &rules_, "").range(kFirstRules, kCurrentRules).omit_default().group = "";  // Hidden
}

void InputFlags::take_from_run(Flags& flags, const Settings& of_run) {
  const std::array names{"format",           "encoding",   "text-field", "prompt-field",
                         "completion-field", "token-bits", "splits",     "data-rules"};
  if (std::ranges::any_of(names, [&](const char* name) { return flags.given(name); })) return;
  for (const char* name : names) {
    if (of_run.contains(name)) flags.apply({{name, of_run.at(name)}}, "the run");
  }
  has_flags_of_run_ = true;
}

data::Sources InputFlags::find(const std::vector<std::string>& paths) { return find(paths, {}); }

data::Sources InputFlags::find_for_training(const std::vector<std::string>& paths,
                                            const std::optional<data::Sources>& validation) {
  return find(paths, {.held_out = validation ? validation->files_to_score() : std::vector<io::Path>{},
                      .is_for_training = true});
}

data::Sources InputFlags::find(const std::vector<std::string>& paths, data::FindOptions options) {
  options.splits = splits_;
  const std::vector<io::Path> all(paths.begin(), paths.end());
  data::Sources sources =
      has_earlier_rules() ? sources_by_earlier_rules(rules_, all) : data::Sources::find(all, options);
  for (const std::string& remark : sources.remarks) note(remark);

  // The first record shows whether these are texts or examples, and a pipe can be read only once.
  if (!format_ || format_ == "text" || text_field_ || prompt_field_ || completion_field_) return sources;
  for (io::Path& file : sources.texts) {
    if (is_regular_file(file)) continue;
    const detail::File& spool = spooled_pipes_.emplace_back(detail::File::temporary());
    detail::ByteReader(file).stream([&](std::string_view piece) { spool.write(piece); });
    file = path_of(spool);
  }
  return sources;
}

std::optional<data::Tokenizer> InputFlags::for_reading(std::optional<data::Tokenizer> tokenizer,
                                                       const data::Sources& sources) const {
  if (!tokenizer) return tokenizer;
  const bool are_examples = holds_examples(sources);
  if (is_raw && !are_examples) note("--raw has no effect on plain text, which takes no chat template");
  if (!sources.holds_text() && !sources.files_to_score().empty()) {  // `prepare` has settled both.
    const auto own =
        are_examples && sources.tokenizer ? std::optional(named_tokenizer(*sources.tokenizer)) : std::nullopt;
    const data::ChatTemplate* const chat = own ? own->chat_template() : nullptr;
    require(chat == nullptr || !is_raw, "flags", "--raw cannot change token files; give it to prepare");
    return tokenizer->with_chat_template(chat == nullptr ? data::ChatTemplate{} : *chat);
  }
  if (adds_special_tokens && has_earlier_rules()) detail::TokenizerInternals::repeat_start_tokens(*tokenizer);
  tokenizer = tokenizer->with_special_tokens(adds_special_tokens);
  if (!are_examples || !detail::is_conversation(first_record(sources), example_options()))
    return are_examples && !is_raw && !is_model_raw && !has_earlier_rules() ? tokenizer
                                                                            : tokenizer->with_chat_template({});
  require(!is_raw, "flags", "conversations need a chat template; leave out --raw");
  return tokenizer->chat_template() == nullptr ? data::with_simple_chat_template(*tokenizer) : tokenizer;
}

data::FormatOf InputFlags::format_of() const {
  if (!format_) return has_earlier_rules() ? earlier_format : detail::format_by_name;
  using enum data::Format;
  const std::map<std::string, data::Format> formats{{"text", kText}, {"jsonl", kJson}, {"json", kJson},
                                                    {"csv", kCsv},   {"tsv", kCsv},    {"parquet", kParquet}};
  return [format = formats.at(*format_)](const io::Path& /*file*/) { return format; };
}

data::ExampleOptions InputFlags::example_options(const std::optional<data::Tokenizer>& tokenizer) const {
  return {prompt_field_.value_or("prompt"), completion_field_.value_or("completion"), encoding_, format_of(),
          tokenizer ? chat_of(*tokenizer, Date::kFixed) : std::nullopt};
}

detail::Json InputFlags::first_record(const data::Sources& sources) const {
  if (sources.files_to_score().empty()) return detail::Json::object();
  const io::Path file = first_file(sources);
  const std::optional<data::Format> format = format_of()(file);
  if (!is_regular_file(file) || detail::is_token_file(file) || format == data::Format::kParquet)
    return detail::Json::object();
  // Fields that a flag names make JSON of any file.
  if (format != data::Format::kJson && format != data::Format::kCsv && !prompt_field_ && !completion_field_)
    return detail::Json::object();
  struct Found {
    detail::Json record;
  };
  std::vector<std::string> columns{"text", prompt_field_.value_or("prompt"),
                                   completion_field_.value_or("completion")};
  if (format != data::Format::kCsv) columns.clear();
  try {
    detail::for_each_record(
        file, encoding_, [](const detail::Json& record, const io::Path& /*place*/) { throw Found{record}; },
        columns);
  } catch (const Found& first) {
    return first.record;
  }
  return detail::Json::object();
}

bool InputFlags::holds_examples(const data::Sources& sources) const {
  if (prompt_field_ || completion_field_) return true;
  if (text_field_ || sources.files_to_score().empty()) return false;
  if (detail::is_token_file(first_file(sources))) return detail::holds_prepared_examples(first_file(sources));
  const detail::Json record = first_record(sources);
  // One of the two fields is enough, so that the error names the other.
  return (record.contains("prompt") || record.contains("completion") || record.contains("messages")) &&
         !record.contains("text");
}

data::Examples InputFlags::read_examples(const std::vector<io::Path>& files,
                                         const std::optional<data::Tokenizer>& tokenizer) const {
  require(!text_field_ && !token_bits_ && format_ != "text", "flags",
          "--text-field, --token-bits and --format text do not apply to prompts and completions");
  require(!files.empty(), "flags", "name the files of prompts and completions with --data");
  if (!tokenizer) fail("flags", "prompts and completions need a tokenizer; name one with --tokenizer");
  if (detail::is_token_file(files.front())) {
    require(!prompt_field_ && !completion_field_, "flags",
            "{} holds tokens, which have no fields; leave out --prompt-field and --completion-field",
            files.front().string());
    require_same_tokens(*tokenizer, files.front().parent_path() / "tokenizer.json");
  }
  return data::read_examples(files, *tokenizer,
                             example_options(detail::is_token_file(files.front()) ? std::nullopt : tokenizer));
}

Index validation_examples(const data::Examples& examples, std::optional<double> share) {
  const Index count = examples_held_out(std::ssize(examples.list), share);
  require(count < std::ssize(examples.list), "flags",
          "{} has too few examples to hold out {}; add some, or name those that validate with --val",
          examples.tokens.name(), count);
  return count;
}

data::ReadOptions InputFlags::options(const std::optional<data::Tokenizer>& tokenizer) const {
  return {.tokenizer = tokenizer,
          .encoding = encoding_,
          .text_field = text_field_.value_or("text"),
          .read_parquet = read_parquet,
          .on_progress = progress_bar("tokenizing"),
          .detects_json = text_field_ && !format_ && rules_ != kFirstRules,
          .allows_nul = rules_ == kFirstRules,
          .token_bits = std::stoll(token_bits_.value_or(rules_ == kFirstRules ? "16" : "0")),
          .format_of = format_of()};
}

void InputFlags::check_effect(const std::vector<io::Path>& files, Index records) const {
  if (has_earlier_rules() || has_flags_of_run_) return;
  const std::string data = files.empty() ? "the default data" : detail::first_and_count(files);
  require(records > 0 || !text_field_, "flags",
          "--text-field chooses a field of records, and there are none in {}; leave it out, or name their format "
          "with --format",
          data);
  require(!format_ || !std::ranges::all_of(files, detail::is_token_file), "flags",
          "--format does not apply to {}; leave it out", data);
  const auto lacks_header = [](const io::Path& file) {
    return detail::is_token_file(file) && !detail::has_token_header(file);
  };
  require(!token_bits_ || std::ranges::any_of(files, lacks_header), "flags",
          "--token-bits is for token files with no header, and there are none in {}; leave it out", data);
  const auto is_decoded = [&](const io::Path& file) {
    return !detail::is_token_file(file) && format_of()(file) != data::Format::kParquet;
  };
  if (encoding_ != "UTF-8" && std::ranges::none_of(files, is_decoded)) note("--encoding has no effect on " + data);
}

ChosenTokenizer InputFlags::tokenizer(const std::string& argument, const data::Sources& sources,
                                      std::optional<double> validation_share) const {
  if (!argument.starts_with("bpe:")) return {named_tokenizer(argument)};
  Index size = 0;
  const char* end = argument.data() + argument.size();
  const bool is_number = std::from_chars(argument.data() + 4, end, size).ptr == end;
  require(is_number && size >= 257 && size <= 1'000'000, "flags",
          "--tokenizer bpe:N needs an N from 257 to 1000000; got '{}'", argument);
  const bool is_default = sources.files_to_score().empty();
  if (!is_default) detail::require_training_files(sources);
  require(is_default || sources.holds_text(), "flags", "--tokenizer {} learns from text, and these are token files",
          argument);
  std::vector<io::Path> texts = sources.texts;
  for (const io::Path& file : texts) {
    if (!is_regular_file(file))
      detail::reject_file(file, "{} reads the text twice, so it must be a file", argument);
  }

  data::ReadOptions reading = options(std::nullopt);
  const auto copy = detail::File::temporary();
  if (is_default) {
    copy.write(embedded::default_corpus());
    reading = {};
    texts = {path_of(copy)};
  } else if (holds_examples(sources)) {
    write_training_texts(copy, texts, example_options(), std::exchange(validation_share, 0));
    reading = {.detects_json = true};
    texts = {path_of(copy)};
  }
  reading.on_progress = progress_bar("counting words");
  const auto stop =
      detail::end_before_validation(texts, reading, has_earlier_rules() ? 0 : validation_share.value_or(0.1));
  lseek(copy.descriptor(), 0, SEEK_SET);  // On macOS, its other name shares the position.
  ChosenTokenizer learned{detail::learn_bpe_until(stop, texts, size, reading), stop.bytes_left};
  if (learned.tokenizer.size() < size)
    note(fmt::format("The text has pairs for only {} of the {} ids", learned.tokenizer.size(), size));
  return learned;
}

data::TokenStream InputFlags::read_tokens(const data::Sources& sources,
                                          const std::optional<data::Tokenizer>& tokenizer) const {
  if (holds_examples(sources)) return read_examples(sources.files_to_score(), tokenizer).tokens;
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
  if (has_earlier_rules()) {  // Every separator began a document.
    corpus.train.set_inner_separators({});
    corpus.validation.set_inner_separators({});
  }
  check_effect(tally.files, tally.records);
  return reading;
}

bool has_start_tokens(const data::TokenStream& tokens, const data::Tokenizer& tokenizer) {
  Index first = -1;
  if (tokens.size() > 0) tokens.read(0, {&first, 1});
  return !tokenizer.start_tokens().empty() && first == tokenizer.start_tokens().front();
}

Index document_separator(const data::TokenStream& tokens, const std::optional<data::Tokenizer>& tokenizer,
                         const data::Sources& sources) {
  // Token files were marked by the tokenizer beside them.
  auto marker = sources.tokenizer ? named_tokenizer(*sources.tokenizer) : tokenizer;
  if (marker && !sources.holds_text() && has_start_tokens(tokens, *marker)) marker = marker->with_special_tokens();
  const std::optional<Index> id = marker ? detail::DocumentMarks(*marker).separator() : std::nullopt;
  if (!id)
    fail("flags", "--mask-documents needs a tokenizer that has an end-of-text token; name one with --tokenizer");
  std::vector<Index> ids(static_cast<std::size_t>(std::clamp<Index>(tokens.size() - 1, 0, Index{1} << 20)));
  if (!ids.empty()) tokens.read(1, ids);
  if (std::ranges::count(ids, *id) <=
      std::ssize(detail::positions_within(tokens.inner_separators(), 1, std::ssize(ids) + 1)))
    note(fmt::format("--mask-documents has no effect on the first {} tokens of {}, which are one document",
                     ids.size() + 1, tokens.name()));
  return *id;
}

}  // namespace gradus::apps
