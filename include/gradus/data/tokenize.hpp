#pragma once

// Tokenizes files of any size on all threads, in bounded memory.

#include <memory>
#include <span>
#include <vector>

#include "gradus/data/passage_pipeline.hpp"

namespace gradus {

namespace data {

struct TextCounts {
  Index documents = 0, tokens = 0, bytes = 0;
};

}  // namespace data

namespace detail {

/// The ids are those of encoding each document whole. The end-of-text id goes before each record, and with
/// `marks_files` before each text file. Start tokens, if the tokenizer adds them, come after it, and then the first
/// document needs none.
inline data::TextCounts tokenize_documents(const std::vector<io::Path>& files, const data::ReadOptions& options,
                                           bool marks_files, FunctionRef<std::span<const TokenId>> consume) {
  const auto& model = TokenizerInternals::model(options.tokenizer.value());
  std::vector<std::unique_ptr<Encoder>> encoders(PassagePipeline::workers());
  const bool adds_start = options.tokenizer->adds_start_tokens();
  const auto encode = [&](std::size_t worker, const Passage& passage, std::vector<TokenId>& ids) {
    if (!encoders[worker]) encoders[worker] = std::make_unique<Encoder>(model);
    const bool is_marked = passage.starts_document && (marks_files || passage.record > 0);
    const bool is_first = passage.file == &files.front() && passage.is_first_in_file;
    const auto end = model->end_of_text;
    if (is_marked && end && !(adds_start && (is_first || model->start_tokens.front() == *end))) ids.push_back(*end);
    if (passage.starts_document && adds_start)
      ids.insert(ids.end(), model->start_tokens.begin(), model->start_tokens.end());
    encoders[worker]->append(passage.text, ids, !passage.starts_document);
  };
  data::TextCounts counts;
  Index records = 0;
  const auto finish = [&](const Chunk& chunk) {
    for (const Passage& passage : chunk.passages) {
      counts.documents += passage.starts_document ? 1 : 0;
      records += passage.record > 0 ? 1 : 0;
      counts.bytes += std::ssize(passage.text);
    }
    counts.tokens += std::ssize(chunk.ids);
    consume(chunk.ids);
  };
  PassagePipeline(options, encode, finish).run(files, *options.tokenizer);
  if (options.on_read) options.on_read(counts.documents, records);
  return counts;
}

}  // namespace detail

}  // namespace gradus
