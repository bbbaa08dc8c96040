#pragma once

// The GPT model, in the Llama or the GPT-2 layout.

#include "gradus/nn/block.hpp"
#include "gradus/nn/gpt/input_embedding.hpp"
#include "gradus/nn/gpt/settings.hpp"
#include "gradus/nn/gpt/variants.hpp"
#include "gradus/ops/fused/linear_cross_entropy.hpp"

namespace gradus::nn {

/// A decoder-only transformer. Ids and targets are [batch, time].
template <Floating T, Device D = Cpu>
class Gpt : public Module<T, D>, public GptSettings {
 public:
  using value_type = T;
  using Ids = Tensor<Index, D>;
  using Inputs = GptInputs<T, D>;  ///< Ids with masks or positions, or embeddings in their place
  using Score = std::function<Tensor<Wide<T>, D>(const Tensor<T, D>&, const Tensor<Wide<T>, D>&)>;

  Gpt(const GptConfig& given, const Init& init);

  /// The logits of each next token, [batch, time, vocab]. With a cache, the ids continue the tokens that it holds.
  Tensor<T, D> operator()(const Inputs& inputs, KvCache<T, D>* cache = nullptr) const {
    return logits_of(hidden(inputs, cache));
  }

  /// The final hidden states, [batch, time, dim].
  Tensor<T, D> hidden(const Inputs& inputs, KvCache<T, D>* cache = nullptr) const;

  /// [..., dim] gives [..., vocab].
  Tensor<T, D> logits_of(const Tensor<T, D>& x) const;

  /// Cross-entropy in nats, without materialising all the logits. Training mode adds the layers' auxiliary losses.
  /// `score`, if given, takes the place of the cross-entropy. It gets the final hidden states and the head's
  /// weight.
  Tensor<Wide<T>, D> loss(const Inputs& inputs, const Ids& targets, CrossEntropyOptions options = {},
                          const Score& score = {}) const;

  // The same, for plain ids.
  Tensor<T, D> operator()(const Ids& ids, KvCache<T, D>* cache = nullptr) const {
    return (*this)(Inputs{ids}, cache);
  }
  Tensor<T, D> hidden(const Ids& ids, KvCache<T, D>* cache = nullptr) const { return hidden(Inputs{ids}, cache); }
  Tensor<Wide<T>, D> loss(const Ids& ids, const Ids& targets, CrossEntropyOptions options = {}) const {
    return loss(Inputs{ids}, targets, options);
  }

  /// The tokens' embeddings, without positions.
  Tensor<T, D> embed(const Ids& ids) const { return embedding_.look_up(ids); }

  /// Call before each update, for the layers' schedules. Returns true if later passes will do different work.
  bool on_step(Progress progress) const {
    bool changed = false;
    for (auto* layer : detail::sublayers_of(*this)) changed |= layer->on_step(progress);
    return changed;
  }

  /// Call after loading a finished model's weights.
  void on_load() const {
    for (auto* layer : detail::sublayers_of(*this)) layer->on_load();
  }

  std::vector<Block<T, D>> blocks() const { return stack_->blocks; }
  Norm<T, D> final_norm() const { return norm_; }

 private:
  Tensor<T, D> run(const Inputs& inputs, Pass<T, D>& pass, std::optional<Index> separator) const;

  detail::InputEmbedding<T, D> embedding_;
  std::shared_ptr<Stack<T, D>> stack_;
  Norm<T, D> norm_;
  Embedding<T, D> head_;  // The token embedding itself, if they are tied
};

template <Floating T, Device D>
Gpt<T, D>::Gpt(const GptConfig& given, const Init& init)
    : Module<T, D>(init),
      GptSettings(resolve<T, D>(given)),
      embedding_(config(), init),
      stack_(detail::stacks<T, D>().make(config().stack, config(), init)),
      norm_(config().is_gpt2(), config().dim, init / "norm", config().norm_eps),
      head_(config().tie_embeddings
                ? embedding_.tokens
                : Embedding<T, D>(config().padded_vocab, config().dim, init / "lm_head", config().init_deviation)) {
  this->merge(embedding_);
  this->merge(*stack_);
  this->add(norm_);
  if (!config().tie_embeddings) this->add(head_);
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::run(const Inputs& inputs, Pass<T, D>& pass, std::optional<Index> separator) const {
  auto x = embedding_(inputs, pass, separator);  // [batch, time, dim]
  x = stack_->forward(x, pass);
  pass.finish(*stack_, x.size(1));
  return norm_(tap("final", x));
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::hidden(const Inputs& inputs, KvCache<T, D>* cache) const {
  Pass<T, D> pass({.cache = cache, .recomputes = recomputes()});
  return run(inputs, pass, std::nullopt);
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::logits_of(const Tensor<T, D>& x) const {
  const ModuleScope scope("lm_head");
  const bool is_padded = config().vocab < config().padded_vocab;
  return linear(x, is_padded ? head_.weight.slice(0, 0, config().vocab) : head_.weight);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> Gpt<T, D>::loss(const Inputs& inputs, const Ids& targets, CrossEntropyOptions options,
                                   const Score& score) const {
  Pass<T, D> pass({.takes_losses = true, .recomputes = recomputes()});
  const auto x = run(inputs, pass, document_separator());
  const ModuleScope scope("lm_head");
  const auto& weight = head_.weight;
  const auto nats = score ? score(x, weight) : linear_cross_entropy(x, weight, targets, options, config().vocab);
  return this->is_training() ? pass.add_auxiliary_losses(nats, targets, options, this->path()) : nats;
}

}  // namespace gradus::nn
