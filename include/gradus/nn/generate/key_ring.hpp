#pragma once

// One layer's keys and values for a batch of sequences of different lengths, in memory of a fixed size. The token
// at position p has the slot p mod capacity, so a layer with a window needs only so many slots.

#include "gradus/nn/generate/kv_cache.hpp"
#include "gradus/ops/fused/attention.hpp"

namespace gradus::detail {

/// A row is one key head or value head of one sequence's new token.
template <Floating T>
struct StoreKeysAndValues {
  using Stored = T;
  const T* qkv;       // [batch, heads + 2·kv_heads, head_dim]
  T* slots;           // [batch, 2·kv_heads, capacity, head_dim]
  const Index* ends;  // [batch]: the position after the new token's
  Index heads, stored_heads, capacity, head_dim;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index sequence = row / stored_heads;
    const T* const from = qkv + (row + (sequence + 1) * heads) * head_dim;
    T* const to = slots + (row * capacity + (ends[sequence] - 1) % capacity) * head_dim;
    team.each(head_dim, [&](auto at) { at.store(to, at.load(from)); });
  }
};

template <Floating T, Device D>
class KeyRing {
 public:
  /// For heads like those of `sample`. `ends` is [batch, 1], and holds each sequence's length with its new token.
  KeyRing(const nn::LayerCache<T, D>& sample, Index capacity, Tensor<Index, D> ends)
      : window_(sample.window.value()),
        kv_heads_(sample.held().first.size(1)),
        // Zeros, since a kernel may multiply a hidden value by 0.
        slots_(zeros<T, D>({ends.size(0), 2 * kv_heads_, window_ > 0 ? smaller(window_, capacity) : capacity,
                            sample.held().first.size(3)})),
        ends_(std::move(ends)) {}

  /// Stores one new token of each sequence, and attends from it: [batch, 1, heads, head_dim].
  Tensor<T, D> attend(const Tensor<T, D>& qkv) const {
    const Index heads = qkv.size(2) - 2 * kv_heads_;
    D::template rows<Wide<T>>(qkv.size(0) * 2 * kv_heads_, qkv.size(3),
                              StoreKeysAndValues<T>{dense(qkv).data(), slots_.mutable_data(), ends_.data(), heads,
                                                    2 * kv_heads_, capacity(), qkv.size(3)});
    return attention(qkv.slice(2, 0, heads).transpose(1, 2), keys(slots_), values(slots_), {.end_key = ends_})
        .transpose(1, 2);
  }

  /// Takes the cache of a sequence of `length` tokens.
  void store(Index row, const nn::LayerCache<T, D>& cache, Index length) const {
    const auto held = cache.held();
    for_each_run(row, length, [&](const Tensor<T, D>& slots, Index end) {
      const Index last = held.first.size(2) - (length - end);
      keys(slots).copy_(held.first.slice(2, last - slots.size(2), last));
      values(slots).copy_(held.second.slice(2, last - slots.size(2), last));
    });
  }

  nn::LayerCache<T, D> load(Index row, Index length) const {
    nn::LayerCache<T, D> cache;
    cache.window = window_;
    for_each_run(row, length,
                 [&](const Tensor<T, D>& slots, Index /*end*/) { cache.append(keys(slots), values(slots)); });
    return cache;
  }

  Index capacity() const { return slots_.size(2); }

 private:
  Tensor<T, D> keys(const Tensor<T, D>& slots) const { return slots.slice(1, 0, kv_heads_); }
  Tensor<T, D> values(const Tensor<T, D>& slots) const { return slots.slice(1, kv_heads_, 2 * kv_heads_); }

  /// Calls action(slots, end) for the one or two runs of slots that hold a row's tokens, from the oldest on.
  void for_each_run(Index row, Index length, FunctionRef<const Tensor<T, D>&, Index> action) const {
    for (Index first = larger(length - capacity(), 0); first < length;) {
      const Index slot = first % capacity(), count = smaller(length - first, capacity() - slot);
      action(slots_.slice(0, row, row + 1).slice(2, slot, slot + count), first += count);
    }
  }

  Index window_, kv_heads_;
  Tensor<T, D> slots_;
  Tensor<Index, D> ends_;
};

}  // namespace gradus::detail
