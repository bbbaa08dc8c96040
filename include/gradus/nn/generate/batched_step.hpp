#pragma once

// One token for each of several sequences, in one pass. All that changes from token to token lives on the device
// and changes in place, so a GPU replays the step as one graph.

#include <functional>
#include <vector>

#include "gradus/autograd/replay.hpp"
#include "gradus/nn/generate/key_ring.hpp"
#include "gradus/nn/generate/sampler.hpp"

namespace gradus::detail {

/// A finished sequence stays in its batch for a while, and must not run past the context.
struct AdvancePositions {
  Index *positions, *ends;
  Index capacity;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    positions[row] = smaller(ends[row], capacity - 1);
    ends[row] = positions[row] + 1;
  }
};

template <Floating T, Device D>
class BatchedStep {
 public:
  using Ids = Tensor<Index, D>;
  /// The last logits, from the ids, their positions and a cache.
  using Forward = std::function<Tensor<T, D>(const Ids&, const Ids&, nn::KvCache<T, D>&)>;

  /// Takes over the sequences' caches, each of which must lack only the last token.
  BatchedStep(const Forward& forward, const std::vector<Sequence<T, D>*>& rows, const nn::Sampling& options,
              Index vocab, Index most_tokens)
      : capacity(most_tokens), forward_(forward), sampler_(options, rows, vocab) {
    std::vector<Index> lengths;
    for (const auto* row : rows) lengths.push_back(row->cached);
    positions_ = Ids::from({std::ssize(rows), 1}, lengths);
    ends_ = positions_ + 1;
    const auto stacked = [&](auto of_cache) {
      std::vector<decltype(of_cache(*rows.front()->cache))> all;
      for (const auto* row : rows) all.push_back(of_cache(*row->cache));
      return all.front().defined() ? cat(all) : all.front();
    };
    last_ids_ = stacked([](const auto& cache) { return cache.last_ids; });
    for (std::size_t layer = 0; layer < rows.front()->cache->layers.size(); ++layer) {
      const auto ring = std::make_shared<KeyRing<T, D>>(rows.front()->cache->layers[layer], capacity, ends_);
      for (std::size_t row = 0; row < rows.size(); ++row)
        ring->store(static_cast<Index>(row), rows[row]->cache->layers[layer], rows[row]->cached);
      cache_.layers.emplace_back().ring = ring;
      last_qkv_.push_back(stacked([&](const auto& cache) { return cache.layers[layer].last_qkv; }));
    }
    for (auto* row : rows) row->cache = nullptr;
  }
  BatchedStep(const BatchedStep&) = delete;
  BatchedStep& operator=(const BatchedStep&) = delete;

  /// As Sampler's results.
  std::vector<double> operator()() {
    replay_();
    return sampler_.results();
  }

  /// A row's own cache again, for its `length` tokens.
  nn::KvCache<T, D> cache_of(Index row, Index length) const {
    const auto own = [&](const auto& all) { return all.defined() ? all.slice(0, row, row + 1).clone() : all; };
    nn::KvCache<T, D> cache{{}, length, own(last_ids_)};
    for (std::size_t layer = 0; layer < last_qkv_.size(); ++layer)
      cache.layers.emplace_back(cache_.layers[layer].ring->load(row, length)).last_qkv = own(last_qkv_[layer]);
    return cache;
  }

  const Index capacity;  ///< The most tokens in a sequence

 private:
  void step() {
    cache_.length = 0;  // The positions take its place.
    cache_.last_ids = last_ids_;
    for (std::size_t layer = 0; layer < last_qkv_.size(); ++layer) cache_.layers[layer].last_qkv = last_qkv_[layer];
    const auto logits = forward_(sampler_.ids, positions_, cache_);
    // The model has put new tensors in the cache, and a graph needs the same ones each time.
    if (last_ids_.defined()) last_ids_.copy_(std::exchange(cache_.last_ids, {}));
    for (std::size_t layer = 0; layer < last_qkv_.size(); ++layer) {
      if (last_qkv_[layer].defined()) last_qkv_[layer].copy_(std::exchange(cache_.layers[layer].last_qkv, {}));
    }
    sampler_.draw(logits);
    D::for_each(ends_.numel(), 1, AdvancePositions{positions_.mutable_data(), ends_.mutable_data(), capacity});
  }

  Forward forward_;
  Sampler<D> sampler_;
  nn::KvCache<T, D> cache_;
  Ids positions_, ends_, last_ids_;
  std::vector<Tensor<T, D>> last_qkv_;
  Replay<D> replay_{[this] { step(); }};
};

}  // namespace gradus::detail
