#pragma once

// What a model takes from the token before each one: the pair's own embedding, or half of its key. With the second,
// one layer can do induction, which otherwise takes two.

#include <cstdint>
#include <utility>

#include "gradus/nn/embedding.hpp"
#include "gradus/nn/generate/kv_cache.hpp"
#include "gradus/nn/gpt/config.hpp"
#include "gradus/ops/fused/norm.hpp"
#include "gradus/ops/fused/token_shift.hpp"

namespace gradus::detail {

/// [batch, time]: whether a token has one before it, in its own document and not padding. Undefined if there are
/// neither documents nor padding.
template <Device D>
Tensor<bool, D> has_predecessor(const Tensor<bool, D>& attention_mask, const Tensor<Index, D>& document_starts,
                                Index time) {
  Tensor<bool, D> follows;
  if (attention_mask.defined()) {
    const Index keys = attention_mask.size(1);
    follows = cat({attention_mask.slice(1, 0, smaller(keys, 1)), attention_mask}, 1).slice(1, keys - time, keys);
  }
  if (!document_starts.defined()) return follows;
  const auto is_later = document_starts < arange<Index, D>(time);
  return follows.defined() ? follows & is_later : is_later;
}

/// token_shift in a sequence that may continue a cache. `last`, unless null, has the token before these, if there
/// was one, and gets the last of these.
template <Floating T, Device D>
Tensor<T, D> shift_after(Tensor<T, D>* last, const Tensor<T, D>& x, const Tensor<Wide<T>, D>& channels,
                         const Tensor<bool, D>& follows) {
  const Index time = x.size(1);
  if (last == nullptr || time == 0) return token_shift(x, channels, follows);
  const auto before = std::exchange(*last, x.slice(1, time - 1, time).detach().clone());
  if (!before.defined()) return token_shift(x, channels, follows);
  require(before.size(0) == x.size(0), "kv_cache", "the batch must stay the same between calls; got {}", x.shape());
  return token_shift(cat({before, x}, 1), channels,
                     follows.defined() ? cat({follows.slice(1, 0, 1), follows}, 1) : follows)
      .slice(1, 1, time + 1);
}

/// For token_shift on a packed QKV: of each key, the half that RoPE turns slowly.
template <std::floating_point A, Device D>
Tensor<A, D> slow_key_channels(const nn::GptConfig& config) {
  const Index half = config.head_dim() / 2;
  const auto channels = zeros<A, D>({config.heads + 2 * config.kv_heads, config.head_dim()});
  for (const Index first : {Index{0}, half})
    channels.slice(0, config.heads, config.heads + config.kv_heads)
        .slice(1, first + half / 2, first + half)
        .fill_(1);
  return channels;
}

/// The row of the bigram table for each token and the one before it. Stored models depend on this hash.
struct HashBigrams {
  const Index* ids;     // [batch, time]
  const Index* before;  // [batch]: the ids before these, or null
  const bool* follows;  // [batch, time], or null
  Index time, table_rows;
  Index* rows;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    Index previous = i % time > 0 ? ids[i - 1] : (before != nullptr ? before[i / time] : -1);
    if (follows != nullptr && !follows[i]) previous = -1;
    const auto pair = static_cast<std::uint64_t>(previous + 1) << 24 | static_cast<std::uint64_t>(ids[i]);
    rows[i] = static_cast<Index>((pair * 0x9E3779B97F4A7C15U >> 32) % static_cast<std::uint64_t>(table_rows));
  }
};

template <Device D>
Tensor<Index, D> bigram_rows(const Tensor<Index, D>& ids, Index table_rows, const Tensor<Index, D>& before = {},
                             const Tensor<bool, D>& follows = {}) {
  require(!before.defined() || before.numel() == ids.size(0), "kv_cache",
          "the batch must stay the same between calls; got {}", ids.shape());
  const auto rows = Tensor<Index, D>::empty(ids.shape());
  D::for_each(ids.numel(), 4,
              HashBigrams{dense(ids).data(), data_or_null(before), data_or_null(dense(follows)), ids.size(1),
                          table_rows, rows.mutable_data()});
  return rows;
}

/// What follows the token embedding e, as far as the config has each part:
///
///   rms_norm(e[t]) + bigrams[hash(id[t - 1], id[t])]
template <Floating T, Device D>
class EmbeddingMixer : public nn::Module<T, D> {
 public:
  EmbeddingMixer(const nn::GptConfig& config, const nn::Init& init)
      : nn::Module<T, D>(init), normalises_(config.embedding_norm), eps_(config.norm_eps) {
    if (config.bigrams > 0)
      bigrams_ = this->add_parameter(sparse_table<Wide<T>, D>("bigrams", config.bigrams, config.dim));
  }

  Tensor<T, D> operator()(Tensor<T, D> x, const Tensor<Index, D>& ids, const Tensor<bool, D>& follows,
                          nn::KvCache<T, D>* cache) const {
    if (normalises_) x = rms_norm(x, {}, eps_);
    if (!bigrams_.defined() || x.size(1) == 0) return x;
    const auto before =
        cache != nullptr ? std::exchange(cache->last_ids, ids.select(1, -1).clone()) : Tensor<Index, D>{};
    return x + embedding<T>(bigram_rows(ids, bigrams_.size(0), before, follows), bigrams_);
  }

 private:
  Tensor<Wide<T>, D> bigrams_;
  bool normalises_;
  double eps_;
};

}  // namespace gradus::detail
