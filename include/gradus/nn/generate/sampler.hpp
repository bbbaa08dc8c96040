#pragma once

// Samples a batch of logits on their device, where it also keeps the random counters and the tokens so far.

#include <bit>
#include <vector>

#include "gradus/nn/generate/sampling.hpp"
#include "gradus/nn/generate/sequence.hpp"
#include "gradus/ops/cast.hpp"

namespace gradus::detail {

template <Device D>
class Sampler {
 public:
  template <Floating T>
  Sampler(const nn::Sampling& options, const std::vector<Sequence<T, D>*>& rows, Index vocab)
      : options_(options), results_(Tensor<double, D>::empty({std::ssize(rows), 2})) {
    std::vector<Index> draws, latest;
    std::vector<float> seen(options.repetition_penalty == 1 ? 0 : rows.size() * static_cast<std::size_t>(vocab));
    for (const auto* row : rows) {
      for (const Index id : row->tokens) {
        if (!seen.empty() && id >= 0 && id < vocab)
          seen[static_cast<std::size_t>(std::ssize(latest) * vocab + id)] = 1;
      }
      draws.insert(draws.end(), {std::bit_cast<Index>(row->draws.key.value), row->draws.counter});
      latest.push_back(row->tokens.back());
    }
    ids = Tensor<Index, D>::from({std::ssize(rows), 1}, latest);
    draws_ = Tensor<Index, D>::from({std::ssize(rows), 2}, draws);
    if (!seen.empty()) seen_ = Tensor<float, D>::from({std::ssize(rows), vocab}, seen);
  }

  /// From [rows, vocab]. It waits for nothing.
  template <Floating T>
  void draw(const Tensor<T, D>& logits) const {
    const auto x = dense(cast<float>(logits)), weights = Tensor<float, D>::empty(logits.shape());
    const Index stride = x.size(1), vocab = options_.vocab > 0 ? smaller(options_.vocab, stride) : stride;
    const bool is_greedy = options_.temperature < 1e-30;
    D::template rows<float>(
        x.size(0), stride,
        SampleToken{x.data(), weights.mutable_data(), seen_.defined() ? seen_.mutable_data() : nullptr, stride,
                    vocab, is_greedy ? 0 : static_cast<float>(options_.temperature),
                    is_greedy || options_.top_k >= vocab ? 0 : static_cast<float>(options_.top_k),
                    is_greedy ? 1 : static_cast<float>(options_.top_p),
                    static_cast<float>(options_.repetition_penalty),
                    reinterpret_cast<TokenDraws*>(draws_.mutable_data()),
                    reinterpret_cast<DrawnToken*>(results_.mutable_data()), ids.mutable_data()});
  }

  /// Each row's id, and then its log-probability.
  std::vector<double> results() const { return results_.to_vector(); }

  Tensor<Index, D> ids;  ///< [rows, 1]: each one's latest token

 private:
  nn::Sampling options_;
  Tensor<Index, D> draws_;
  Tensor<float, D> seen_;
  Tensor<double, D> results_;
};

}  // namespace gradus::detail
