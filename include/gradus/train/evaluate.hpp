#pragma once

// A language model's loss on held-out tokens.

#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "gradus/data/tokenizer.hpp"
#include "gradus/train/documents.hpp"

namespace gradus::train {

struct Score {
  double nats = 0;
  Index tokens = 0;

  double loss() const { return nats / static_cast<double>(tokens); }
  double perplexity() const { return std::exp(loss()); }
  double bits_per_byte(Index bytes) const { return nats / std::numbers::ln2 / static_cast<double>(bytes); }
};

struct EvaluateOptions {
  Index context = 0;      ///< The model's, if 0
  Index batch = 0;        ///< Windows in one pass; about 4,096 tokens' worth, if 0
  Index most_tokens = 0;  ///< If positive, only about this many tokens, in whole windows spread over the data
  std::function<void(const Score&)> on_progress{};
  Index part = 0, parts = 1;  ///< Scores only every `parts`-th pass, so that processes can share the work.
};

/// Cuts the tokens into consecutive windows, and scores every token but the first exactly once.
template <nn::LanguageModel Model>
Score evaluate(const Model& model, const data::TokenStream& tokens, const EvaluateOptions& options = {}) {
  require(tokens.size() >= 2, "evaluate", "{} has {} tokens, and scoring needs at least 2", tokens.name(),
          tokens.size());
  const Index context = options.context > 0 ? options.context : model.context();
  const Index batch = options.batch > 0 ? options.batch : detail::ceil_div(4096, context);
  const Index windows = (tokens.size() - 1) / context, rest = (tokens.size() - 1) % context;
  const Index chosen =
      options.most_tokens > 0 ? std::min(windows, detail::ceil_div(options.most_tokens, context)) : windows;

  const nn::Inference inference(model);
  Score score;
  const auto add = [&](const std::vector<Index>& starts, Index time) {
    const auto rows =
        detail::read_documents<typename Model::device_type>(tokens, starts, time, detail::separator_of(model));
    score.nats += detail::total_loss(model, rows);
    score.tokens += rows.targets.numel();
    if (options.on_progress) options.on_progress(score);
  };
  for (Index first = options.part * batch; first < chosen; first += options.parts * batch) {
    std::vector<Index> starts;
    for (Index i = first; i < std::min(chosen, first + batch); ++i)
      starts.push_back(i * windows / chosen * context);
    add(starts, context);
  }
  if (chosen == windows && rest > 0 && options.part == options.parts - 1) add({windows * context}, rest);
  return score;
}

/// The bytes of text behind the tokens that `evaluate` scores. The end-of-text mark stands for none.
inline Index scored_bytes(const data::TokenStream& tokens, const data::Tokenizer& tokenizer) {
  Index bytes = 0;
  std::vector<Index> ids;
  for (Index first = 1; first < tokens.size(); first += std::ssize(ids)) {
    ids.resize(static_cast<std::size_t>(std::min<Index>(65536, tokens.size() - first)));
    tokens.read(first, ids);
    for (const Index id : ids) bytes += id == tokenizer.end_of_text() ? 0 : std::ssize(tokenizer.token_bytes(id));
  }
  return bytes;
}

}  // namespace gradus::train
