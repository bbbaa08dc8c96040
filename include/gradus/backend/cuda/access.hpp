#pragma once

// How a GPU thread reads and writes tensors: a pack in accesses of 16 bytes, or one number at a time.

#include <cstdint>
#include <cstring>

#include "gradus/backend/cuda/pack.hpp"

namespace gradus::cuda::detail {

/// Enough lanes for 16 bytes of each floating type among T.
template <Element... T>
inline constexpr int kLanesFor = (std::same_as<T, bf16> || ...) ? 8 : 4;

/// What one instruction loads or stores.
template <int kWords>
struct alignas(4 * kWords) Words {
  std::uint32_t words[kWords];
};

/// A pack as it lies in memory. A thread stalls only when it first uses what it loaded, so a kernel that loads all
/// its operands before it widens any has them all in flight together.
template <Element T, int kLanes>
struct StoredPack {
  static constexpr int kBytes = kLanes * static_cast<int>(sizeof(T));
  static constexpr int kWordsInAccess = kBytes < 16 ? kBytes / 4 : 4, kAccesses = kBytes / (4 * kWordsInAccess);
  using Access = Words<kWordsInAccess>;
  Access accesses[kAccesses];

  /// 0 if a pack may be loaded or stored here.
  GRADUS_HOST_DEVICE static unsigned misalignment(const T* first) {
    return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(first) % sizeof(Access));
  }

  GRADUS_HOST_DEVICE static StoredPack load(const T* source) {
    StoredPack stored;
    for (int i = 0; i < kAccesses; ++i)
      stored.accesses[i] = load_global(reinterpret_cast<const Access*>(source) + i);
    return stored;
  }

  GRADUS_HOST_DEVICE void store(T* target) const {
    for (int i = 0; i < kAccesses; ++i) store_global(reinterpret_cast<Access*>(target) + i, accesses[i]);
  }

  GRADUS_HOST_DEVICE static StoredPack filled_with(T value) {
    T values[kLanes];
    for (T& lane : values) lane = value;
    StoredPack stored;
    memcpy(&stored, values, kBytes);
    return stored;
  }

  template <Scalar A>
  GRADUS_HOST_DEVICE static StoredPack narrowed(Pack<A, kLanes> pack) {
    StoredPack stored;
    if constexpr (std::same_as<T, bf16>) {
      for (int i = 0; i < kLanes / 2; ++i)
        stored.accesses[0].words[i] = round_to_bf16_pair(float(pack.lanes[2 * i]), float(pack.lanes[2 * i + 1]));
    } else {
      T values[kLanes];
      for (int i = 0; i < kLanes; ++i) values[i] = T(pack.lanes[i]);
      memcpy(&stored, values, kBytes);
    }
    return stored;
  }

  template <Scalar A>
  GRADUS_HOST_DEVICE Pack<A, kLanes> widened() const {
    Pack<A, kLanes> pack;
    if constexpr (std::same_as<T, bf16>) {
      for (int i = 0; i < kLanes; ++i) {
        const std::uint32_t pair = accesses[0].words[i / 2], bits = i % 2 == 0 ? pair << 16 : pair & 0xFFFF0000U;
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        pack.lanes[i] = A(value);
      }
    } else {
      T values[kLanes];
      memcpy(values, accesses, kBytes);
      for (int i = 0; i < kLanes; ++i) pack.lanes[i] = A(values[i]);
    }
    return pack;
  }
};

template <Scalar A, int kLanes, Element T>
GRADUS_HOST_DEVICE Pack<A, kLanes> load_pack(const T* source) {
  return StoredPack<T, kLanes>::load(source).template widened<A>();
}

template <Scalar A, int kLanes, Element T>
GRADUS_HOST_DEVICE void store_pack(T* target, Pack<A, kLanes> pack) {
  StoredPack<T, kLanes>::narrowed(pack).store(target);
}

template <Scalar A, Element T>
GRADUS_HOST_DEVICE A load_number(const T* source) {
  return A(load_global(source));
}

template <Scalar A, Element T>
GRADUS_HOST_DEVICE void store_number(T* target, A number) {
  if constexpr (std::same_as<T, bf16>) {
    bf16 rounded;
    rounded.bits = static_cast<std::uint16_t>(round_to_bf16_pair(float(number), 0));
    store_global(target, rounded);
  } else {
    store_global(target, T(number));
  }
}

}  // namespace gradus::cuda::detail
