#pragma once

// Tokenizes files of any size on all threads, in bounded memory.

#include <memory>
#include <span>
#include <vector>

#include "gradus/data/corpus/passage_pipeline.hpp"
#include "gradus/data/tokenizer/document_marks.hpp"

namespace gradus {

namespace data {

struct TextCounts {
  Index documents = 0, tokens = 0, bytes = 0;
};

}  // namespace data

namespace detail {

struct Tokenized {
  data::TextCounts counts;
  std::vector<Index> inner_separators;  // See TokenStream.
};

/// The ids are those of encoding each document whole. Records are always separated, and text files if
/// `marks_files`.
inline Tokenized tokenize_documents(const std::vector<io::Path>& files, const data::ReadOptions& options,
                                    bool marks_files, FunctionRef<std::span<const TokenId>> consume) {
  const auto& model = TokenizerInternals::model(options.tokenizer.value());
  std::vector<std::unique_ptr<Encoder>> encoders(PassagePipeline::workers());
  const auto encode = [&](std::size_t worker, const Passage& passage, std::vector<TokenId>& ids) {
    if (!encoders[worker]) encoders[worker] = std::make_unique<Encoder>(model);
    encoders[worker]->append(passage.text, ids, !passage.starts_document);
  };
  const DocumentMarks marks(*options.tokenizer);
  const Index separator = marks.separator().value_or(-1);
  Tokenized result;
  data::TextCounts& counts = result.counts;
  Index records = 0;
  std::vector<TokenId> marked;
  const auto finish = [&](const Chunk& chunk) {
    marked.clear();
    for (std::size_t start = 0; const Passage& passage : chunk.passages) {
      const auto ids = std::span(chunk.ids).first(passage.ids_end).subspan(std::exchange(start, passage.ids_end));
      const bool is_record = passage.record > 0;
      const std::size_t opening =
          passage.starts_document ? marks.open(ids, counts.documents++ == 0, marks_files || is_record, marked) : 0;
      for (std::size_t i = marks.splits_text(is_record) ? ids.size() : opening; i < ids.size(); ++i) {
        if (ids[i] == separator)
          result.inner_separators.push_back(counts.tokens + static_cast<Index>(marked.size() + i));
      }
      marked.insert(marked.end(), ids.begin(), ids.end());
      records += is_record ? 1 : 0;
      counts.bytes += std::ssize(passage.text);
    }
    counts.tokens += std::ssize(marked);
    consume(marked);
  };
  PassagePipeline(options, encode, finish).run(files, *options.tokenizer);
  if (options.on_read) options.on_read(counts.documents, records);
  return result;
}

}  // namespace detail

}  // namespace gradus
