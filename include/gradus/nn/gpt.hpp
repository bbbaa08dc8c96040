#pragma once

// The GPT model, in the Llama or the GPT-2 layout.

#include <optional>
#include <vector>

#include "gradus/nn/block.hpp"
#include "gradus/nn/embedding.hpp"
#include "gradus/nn/gpt_inputs.hpp"
#include "gradus/ops/linear_cross_entropy.hpp"

namespace gradus::io {
struct ModelSource;
}

namespace gradus::nn {

/// A decoder-only transformer. Ids and targets are [batch, time]. A training loop reads:
///
///   for (Index step = 0; step < steps; ++step) {
///     model.on_step({step, steps});  // Moves the layers' schedules, if they have any.
///     model.loss(ids, targets).backward();
///     optimizer.step();
///     optimizer.zero_grad();
///   }
template <Floating T, Device D = Cpu>
class Gpt : public Module<T, D> {
 public:
  using Ids = Tensor<Index, D>;
  using Inputs = GptInputs<T, D>;

  Gpt(const GptConfig& config, const Init& init);

  /// The final hidden states, after the norm: [batch, time, dim]. With a cache, the ids continue the tokens that it
  /// holds.
  Tensor<T, D> hidden(const Ids& ids, KvCache<T, D>* cache = nullptr) const { return run({ids}, cache, nullptr); }
  Tensor<T, D> hidden(const Inputs& inputs, KvCache<T, D>* cache = nullptr) const {
    return run(inputs, cache, nullptr);
  }

  /// The tokens' embeddings, without positions.
  Tensor<T, D> embed(const Ids& ids) const;

  /// [..., dim] gives the logits [..., vocab].
  Tensor<T, D> logits_of(const Tensor<T, D>& stream) const;

  Tensor<T, D> operator()(const Ids& ids, KvCache<T, D>* cache = nullptr) const {
    return logits_of(hidden(ids, cache));
  }
  Tensor<T, D> operator()(const Inputs& inputs, KvCache<T, D>* cache = nullptr) const {
    return logits_of(hidden(inputs, cache));
  }

  /// Cross-entropy in nats, without materialising all the logits. In training mode, the auxiliary losses are added
  /// for each target that is not ignored: once in a mean, and once for each target in a sum.
  Tensor<Wide<T>, D> loss(const Ids& ids, const Ids& targets, CrossEntropyOptions options = {}) const {
    return loss(Inputs{ids}, targets, options);
  }
  Tensor<Wide<T>, D> loss(const Inputs& inputs, const Ids& targets, CrossEntropyOptions options = {}) const;

  /// Call before each update. Returns true if later passes will do different work.
  bool on_step(Progress progress) const {
    bool changed = false;
    for (Sublayer<T, D>* sublayer : sublayers()) changed |= sublayer->on_step(progress);
    return changed;
  }

  /// Call after loading a finished model's weights.
  void on_load() const {
    for (Sublayer<T, D>* sublayer : sublayers()) sublayer->on_load();
  }

  /// Activation checkpointing: keeps only each block's input, and reruns the block in backward. It saves most of
  /// the memory, for a third more compute.
  void set_recompute(bool enabled) const { settings_->recomputes = enabled; }

  /// Has `loss` start a new document at each occurrence of this token, unless it is given `document_ids`.
  void set_document_separator(std::optional<Index> id) const {
    require(!id || (*id >= 0 && *id < config_.vocab), "gpt", "the separator must be in [0, {}); got {}",
            config_.vocab, id.value_or(0));
    settings_->separator = id;
  }
  std::optional<Index> document_separator() const { return settings_->separator; }

  /// The folder that the weights came from, whose tokenizer and templates `io::save_model` keeps; or null.
  std::shared_ptr<const io::ModelSource>& source() const { return settings_->source; }

  const GptConfig& config() const& { return config_; }
  const std::vector<Block<T, D>>& blocks() const& { return blocks_; }
  const Norm<T, D>& final_norm() const& { return norm_; }

  // A reference into a temporary would dangle.
  GptConfig config() const&& { return config_; }
  std::vector<Block<T, D>> blocks() const&& { return blocks_; }
  Norm<T, D> final_norm() const&& { return norm_; }

 private:
  /// Adds the blocks' auxiliary losses to `auxiliary_losses`, unless that is null.
  Tensor<T, D> run(const Inputs& inputs, KvCache<T, D>* cache,
                   std::vector<Tensor<Wide<T>, D>>* auxiliary_losses) const;

  std::vector<Sublayer<T, D>*> sublayers() const {
    std::vector<Sublayer<T, D>*> all;
    for (const auto& block : blocks_) all.insert(all.end(), {block.attention.get(), block.ffn.get()});
    return all;
  }

  GptConfig config_;
  Embedding<T, D> tokens_;
  detail::EmbeddingMixer<T, D> mixer_;
  std::optional<Embedding<T, D>> positions_;  // GPT-2's
  Tensor<Wide<T>, D> rope_;                   // Llama's
  Dropout<T, D> dropout_;
  std::vector<Block<T, D>> blocks_;
  Norm<T, D> norm_;
  Embedding<T, D> head_;  // `tokens_` itself, if they are tied

  struct Settings {
    bool recomputes = false;
    std::optional<Index> separator;
    std::shared_ptr<const io::ModelSource> source;
  };
  std::shared_ptr<Settings> settings_ = std::make_shared<Settings>();  // Copies share them.
};

template <Floating T, Device D>
Gpt<T, D>::Gpt(const GptConfig& config, const Init& init)
    : Module<T, D>(init),
      config_(resolve<T, D>(config)),
      tokens_(config_.padded_vocab, config_.dim, init / "embed_tokens", config_.init_deviation),
      mixer_(config_, init / "embed_mixer"),
      dropout_(config_.dropout, init / "dropout"),
      norm_(config_.is_gpt2(), config_.dim, init / "norm", config_.norm_eps),
      head_(config_.tie_embeddings
                ? tokens_
                : Embedding<T, D>(config_.padded_vocab, config_.dim, init / "lm_head", config_.init_deviation)) {
  this->add(tokens_, mixer_, dropout_);
  if (config_.is_gpt2()) {
    this->add(positions_.emplace(config_.context, config_.dim, init / "embed_positions", config_.init_deviation));
  } else {
    rope_ = detail::rope_table_of<Wide<T>, D>(config_, config_.context);
  }
  for (Index layer = 0; layer < config_.layers; ++layer)
    this->add(blocks_.emplace_back(config_, init / ("layers." + std::to_string(layer)), layer));
  this->add(norm_);
  if (!config_.tie_embeddings) this->add(head_);
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::embed(const Ids& ids) const {
  if (config_.vocab < config_.padded_vocab) detail::checked_indices(ids, {"embedding", config_.vocab});
  return tokens_(ids);
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::run(const Inputs& inputs, KvCache<T, D>* cache,
                            std::vector<Tensor<Wide<T>, D>>* auxiliary_losses) const {
  const Index start = cache == nullptr ? 0 : cache->length;
  const auto [end, position_ids, masks, is_real] =
      detail::lay_out(inputs, config_, start, auxiliary_losses == nullptr ? -1 : document_separator().value_or(-1));
  if (cache != nullptr) cache->layers.resize(blocks_.size());

  auto x = inputs.ids.defined() ? embed(inputs.ids) : inputs.embeddings;
  Positions<T, D> positions{.masks = masks, .ids = inputs.ids, .is_real = is_real};
  if (masks && config_.looks_back())
    positions.follows = detail::has_predecessor(masks->attention_mask, masks->document_starts, x.size(1));
  x = mixer_(x, inputs.ids, positions.follows, cache);
  if (positions_) {
    x = x + (*positions_)(position_ids.defined() ? position_ids : arange<Index, D>(start, end));
  } else if (position_ids.defined()) {
    positions.rope =
        detail::gather_rows<Wide<T>>("rope", rope_, position_ids, {x.size(0), x.size(1), 2, rope_.size(2)});
  } else {
    positions.rope = rope_.slice(0, start, end);
  }
  x = dropout_(tap("embeddings", x));
  // No recomputation under nn::Activations: the rerun would miss the replaced activations.
  const bool recomputes =
      settings_->recomputes && is_grad_enabled() && detail::Taps<Wide<T>, D>::current() == nullptr;
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    if (cache != nullptr) positions.cache = &cache->layers[layer];
    const Block<T, D>& block = blocks_[layer];
    if (recomputes) {
      const auto result = block.recomputed(x, positions, auxiliary_losses != nullptr);
      x = result.value;
      if (auxiliary_losses != nullptr) auxiliary_losses->push_back(result.extra);
    } else {
      x = block(x, positions);
      if (auxiliary_losses != nullptr) auxiliary_losses->push_back(block.take_auxiliary_loss(is_real));
    }
    if (masks) masks->require_read_by(config_.attention);
  }
  if (cache != nullptr) cache->length = end;
  return norm_(x);
}

template <Floating T, Device D>
Tensor<T, D> Gpt<T, D>::logits_of(const Tensor<T, D>& stream) const {
  const ModuleScope scope("lm_head");
  return linear(stream,
                config_.vocab < config_.padded_vocab ? head_.weight.slice(0, 0, config_.vocab) : head_.weight);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> Gpt<T, D>::loss(const Inputs& inputs, const Ids& targets, CrossEntropyOptions options) const {
  std::vector<Tensor<Wide<T>, D>> auxiliary_losses;
  const auto stream = run(inputs, nullptr, &auxiliary_losses);
  const ModuleScope scope("lm_head");
  auto total = linear_cross_entropy(stream, head_.weight, targets, options, config_.vocab);
  Tensor<Wide<T>, D> reported;
  for (const auto& auxiliary : auxiliary_losses) {
    if (!auxiliary.defined() || !this->is_training()) continue;
    if (this->is_reporting()) reported = reported.defined() ? reported + auxiliary.detach() : auxiliary.detach();
    if (options.reduce == Reduce::kMean) {
      total = total + auxiliary;
    } else {
      const auto counts = cast<Wide<T>>(targets != options.ignore_index);
      total = total + auxiliary * (options.reduce == Reduce::kSum ? sum(counts) : counts);
    }
  }
  if (reported.defined()) this->report("aux_loss", reported);
  return total;
}

}  // namespace gradus::nn
