#pragma once

// Mixed precision: a bf16 layer keeps float master weights, and computes with a cached bf16 copy that
// is refreshed when they change.

#include "gradus/autograd/autograd.hpp"
#include "gradus/core/cache_mutex.hpp"

namespace gradus::detail {

/// A parameter of a layer that computes in T: the wide type, or T itself in a model for inference only.
template <class W, class T>
concept WeightOf = Floating<W> && (std::same_as<W, T> || std::same_as<W, Wide<T>>);

/// The weight's values as T, outside the graph.
template <Floating T, WeightOf<T> W, Device D>
Tensor<T, D> read_as(const Tensor<W, D>& weight) {
  if constexpr (std::same_as<T, W>) {
    return weight;
  } else {
    const auto& storage = Internals::storage(weight);
    if (storage->is_shared()) return copy_as<T>(weight);  // External writes do not bump the version.
    if constexpr (!D::kIsHost) TouchedStorage::note_bf16_read(storage);
    weight.data();  // Logs the read, even if the cached copy is used.
    const std::lock_guard lock(cache_mutex());
    const Shape all{storage->bytes() / Index{sizeof(W)}};
    if (!storage->bf16_copy) storage->bf16_copy = Internals::storage(Tensor<T, D>::empty(all));
    if (std::exchange(storage->bf16_version, storage->version) != storage->version) {
      map_into(Internals::over<T, D>(storage->bf16_copy, 0, all, {1}), Identity{},
               Internals::over<W, D>(storage, 0, all, {1}));
    }
    return Internals::over<T, D>(storage->bf16_copy, Internals::offset(weight), weight.shape(), weight.strides());
  }
}

/// A contiguous parameter, open for writing. The writer must also fill `bf16_copy` unless it is null.
template <std::floating_point P>
struct WritableWeights {
  P* values;
  bf16* bf16_copy;
};

template <std::floating_point P, Device D>
WritableWeights<P> open_for_update(const Tensor<P, D>& weight) {
  Storage& storage = *Internals::storage(weight);
  const bool is_current = storage.bf16_copy && storage.bf16_version == storage.version;
  weight.data();  // An update reads the weights too.
  P* const values = weight.mutable_data();
  if (!is_current) return {values, nullptr};
  storage.bf16_version = storage.version;
  return {values, static_cast<bf16*>(storage.bf16_copy->data()) + Internals::offset(weight)};
}

}  // namespace gradus::detail
