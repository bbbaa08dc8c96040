#include "support/inputs.hpp"

#include <charconv>

#include "gradus/data/corpus.hpp"
#include "gradus/data/learn_bpe.hpp"
#include "support/parquet.hpp"
#include "support/progress.hpp"
#include "support/stored_model.hpp"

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

}  // namespace

void InputFlags::declare(Flags& flags) {
  flags.add("encoding", &encoding_, "The text's encoding, as iconv names it");
  flags.add("text-field", &text_field_, "The field of JSON Lines, or the column of Parquet, that has the text");
}

data::ReadOptions InputFlags::options(const std::optional<data::Tokenizer>& tokenizer) const {
  return {tokenizer, encoding_, text_field_, read_parquet, progress_bar("tokenizing")};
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
  if (tokenizer && sources.tokenizer) require_same_tokens(*tokenizer, *sources.tokenizer);
  return data::read_tokens(sources, options(tokenizer));
}

data::Corpus InputFlags::read_corpus(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                                     const std::optional<data::Tokenizer>& tokenizer) const {
  if (tokenizer && sources.tokenizer) require_same_tokens(*tokenizer, *sources.tokenizer);
  if (tokenizer && held_out && held_out->tokenizer) require_same_tokens(*tokenizer, *held_out->tokenizer);
  return data::read_corpus(sources, held_out, options(tokenizer));
}

data::TokenStream tokenize_text(std::string_view text, const data::Tokenizer& tokenizer, const std::string& name) {
  return data::tokenize_text(text, tokenizer, name);
}

}  // namespace gradus::apps
