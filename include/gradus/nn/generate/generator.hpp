#pragma once

// Autoregressive generation.

#include <functional>
#include <vector>

#include "gradus/nn/generate/sampling.hpp"
#include "gradus/nn/language_model.hpp"

namespace gradus::nn {

/// Continues a prompt one token at a time, with a KV cache.
template <Floating T, Device D = Cpu>
class Generator {
 public:
  template <LanguageModel Model>
  Generator(const Model& model, std::vector<Index> prompt, Sampling options = {}, Rng rng = Rng{})
      : last_logits_([model](const Tensor<Index, D>& ids, KvCache<T, D>& cache) {
          const Inference inference(model);
          return detail::last_logits(model, ids, cache);
        }),
        context_(model.context()),
        tokens_(std::move(prompt)),
        start_(detail::larger(std::ssize(tokens_) - context_, 0)),
        cached_end_(start_),
        options_(options),
        rng_(rng) {
    require(!tokens_.empty(), "generate", "the prompt must have at least one token");
    options.check();
  }

  Index next() {
    const Index count = std::ssize(tokens_);
    // Cached keys depend on their positions, so a full window cannot slide. Restart from its second half.
    if (count - start_ > context_) {
      cached_end_ = start_ = count - detail::ceil_div(context_, 2);
      cache_ = {};
    }
    const auto uncached = std::span<const Index>(tokens_).subspan(static_cast<std::size_t>(cached_end_));
    const auto logits = last_logits_(Tensor<Index, D>::from({1, std::ssize(uncached)}, uncached), cache_);
    cached_end_ = count;
    return tokens_.emplace_back(sample(cast<float>(logits).to_vector(), options_, rng_));
  }

 private:
  std::function<Tensor<T, D>(const Tensor<Index, D>&, KvCache<T, D>&)> last_logits_;
  Index context_;
  std::vector<Index> tokens_;
  Index start_, cached_end_;  // The cache holds the tokens between them.
  KvCache<T, D> cache_;
  Sampling options_;
  Rng rng_;
};

template <LanguageModel Model>
Generator(const Model&, std::vector<Index>, Sampling = {}, Rng = Rng{})
    -> Generator<typename detail::LogitsOf<Model>::value_type, typename Model::device_type>;

}  // namespace gradus::nn
