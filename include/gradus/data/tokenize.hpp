#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gradus/data/passage_pipeline.hpp"

// Tokenizes files of any size on all threads, in bounded memory.

namespace gradus {

namespace data {

struct TextCounts {
  Index documents = 0, tokens = 0, bytes = 0;
};

}  // namespace data

namespace detail {

/// The ids are those of encoding each document whole. `marks_documents` puts the end-of-text id before each.
inline data::TextCounts tokenize_documents(const std::vector<io::Path>& files, const data::ReadOptions& options,
                                           bool marks_documents, FunctionRef<std::span<const TokenId>> consume) {
  const auto& model = TokenizerInternals::model(options.tokenizer.value());
  std::vector<std::unique_ptr<Encoder>> encoders(PassagePipeline::workers());
  const auto encode = [&](std::size_t worker, const Passage& passage, std::vector<TokenId>& ids) {
    if (!encoders[worker]) encoders[worker] = std::make_unique<Encoder>(model);
    if (marks_documents && passage.starts_document && model->end_of_text) ids.push_back(*model->end_of_text);
    encoders[worker]->append(passage.text, ids);
  };
  data::TextCounts counts;
  const auto finish = [&](const Chunk& chunk) {
    for (const Passage& passage : chunk.passages) {
      counts.documents += passage.starts_document ? 1 : 0;
      counts.bytes += std::ssize(passage.text);
    }
    counts.tokens += std::ssize(chunk.ids);
    consume(chunk.ids);
  };
  PassagePipeline(options, encode, finish).run(files, *options.tokenizer);
  return counts;
}

}  // namespace detail

}  // namespace gradus
