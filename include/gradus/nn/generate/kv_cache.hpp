#pragma once

// The key-value cache for generation.

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gradus/autograd/autograd.hpp"

namespace gradus::detail {
template <Floating T, Device D>
class KeyRing;
}

namespace gradus::nn {

/// One layer's keys and values for the tokens so far. It is for inference: no gradient flows through it.
template <Floating T, Device D = Cpu>
class LayerCache {
 public:
  LayerCache() = default;
  LayerCache(LayerCache&&) noexcept = default;
  LayerCache& operator=(LayerCache&&) noexcept = default;

  /// A copy has memory of its own, so that the two can continue differently.
  LayerCache(const LayerCache& other) : last_qkv(other.last_qkv), window(other.window), length_(other.length_) {
    for (const auto& tensor : other.state) state.push_back(tensor.defined() ? tensor.clone() : tensor);
    if (!other.keys_.defined()) return;
    keys_ = other.keys_.clone();
    values_ = other.values_.clone();
  }
  LayerCache& operator=(const LayerCache& other) { return *this = LayerCache(other); }

  /// Adds [batch, kv_heads, time, dim] of each, and returns views of all that are held.
  std::pair<Tensor<T, D>, Tensor<T, D>> append(const Tensor<T, D>& keys, const Tensor<T, D>& values) {
    require(!will_record(keys, values), "kv_cache", "no gradient flows through a cache; use it under NoGrad");
    std::pair all{extend(keys_, keys), extend(values_, values)};
    length_ += keys.size(2);
    return all;
  }

  std::pair<Tensor<T, D>, Tensor<T, D>> held() const {
    return {keys_.slice(2, 0, length_), values_.slice(2, 0, length_)};
  }

  /// For a recurrent layer to keep whatever it needs of the earlier tokens. It starts empty.
  std::vector<Tensor<T, D>> state;
  Tensor<T, D> last_qkv;  ///< Of the latest token, for the key offset
  /// The standard layer sets it to the keys that it needs, or 0 for all. It can then take a batch from `ring`.
  std::optional<Index> window;
  std::shared_ptr<detail::KeyRing<T, D>> ring;

 private:
  Tensor<T, D> extend(Tensor<T, D>& buffer, const Tensor<T, D>& added) const {
    const Index end = length_ + added.size(2);
    require(!buffer.defined() || buffer.shape().with(2, 0) == added.shape().with(2, 0), "kv_cache",
            "the batch and the heads must stay the same between calls; got {}", added.shape());
    if (!buffer.defined() || buffer.size(2) < end) {  // Doubling keeps the copying linear.
      const auto larger = Tensor<T, D>::empty(added.shape().with(2, detail::larger(2 * length_, end)));
      if (buffer.defined()) larger.slice(2, 0, length_).copy_(buffer.slice(2, 0, length_));
      buffer = larger;
    }
    buffer.slice(2, length_, end).copy_(added);
    return buffer.slice(2, 0, end);
  }

  Tensor<T, D> keys_, values_;
  Index length_ = 0;
};

/// Pass the same one to each call of a model, with only the new tokens.
template <Floating T, Device D = Cpu>
struct KvCache {
  std::deque<LayerCache<T, D>> layers;  ///< One for each call of an attention layer in a pass
  Index length = 0;
  Tensor<Index, D> last_ids{};  ///< Of the latest token, for bigrams
};

}  // namespace gradus::nn
