#pragma once

// Autoregressive generation.

#include <vector>

#include "gradus/nn/gpt.hpp"
#include "gradus/nn/sampling.hpp"

namespace gradus::nn {

/// Continues a prompt one token at a time, with a KV cache.
template <Floating T, Device D = Cpu>
class Generator {
 public:
  Generator(const Gpt<T, D>& model, std::vector<Index> prompt, Sampling options = {}, Rng rng = Rng{})
      : model_(model), tokens_(std::move(prompt)), options_(options), rng_(rng) {
    require(!tokens_.empty(), "generate", "the prompt must have at least one token");
    options.check();
    window_start_ = detail::larger(std::ssize(tokens_) - model.config().context, 0);
  }

  Index next() {
    const Inference inference(model_);
    const Index context = model_.config().context, count = std::ssize(tokens_);
    // Cached keys depend on their positions, so a full window cannot slide. Restart from its second half.
    if (count - window_start_ > context) {
      window_start_ = count - detail::ceil_div(context, 2);
      cache_ = {};
    }
    const auto uncached =
        std::span<const Index>(tokens_).subspan(static_cast<std::size_t>(window_start_ + cache_.length));
    const auto stream = model_.hidden(Tensor<Index, D>::from({1, std::ssize(uncached)}, uncached), &cache_);
    const auto logits = cast<float>(model_.logits_of(stream.select(1, -1))).to_vector();
    return tokens_.emplace_back(sample(logits, options_, rng_));
  }

 private:
  Gpt<T, D> model_;
  std::vector<Index> tokens_;
  Index window_start_ = 0;  // The first token that the model still sees
  KvCache<T, D> cache_;
  Sampling options_;
  Rng rng_;
};

}  // namespace gradus::nn
