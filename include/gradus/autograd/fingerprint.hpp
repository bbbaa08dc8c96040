#pragma once

// Hashes of a tensor's bits. `recompute` compares two runs by them, without keeping the first run's values.

#include <cstring>

#include "gradus/autograd/autograd.hpp"
#include "gradus/core/random.hpp"

namespace gradus::detail {

template <Floating T>
struct HashChunk {
  static constexpr Index kChunk = 1024;
  const T* values;
  Index count;
  Index* hashes;

  GRADUS_HOST_DEVICE void operator()(Index chunk) const {
    const T* first = values + chunk * kChunk;
    const auto length = static_cast<std::uint32_t>(smaller(kChunk, count - chunk * kChunk));
    std::uint32_t hash = 0;
    for (std::uint32_t i = 0; i < length; ++i) {
      const Wide<T> value = first[i];
      std::uint32_t words[2] = {0, 0};
      memcpy(words, &value, sizeof value);
      hash += mix32((words[0] ^ mix32(words[1])) + i * 0x9E3779B9U);
    }
    hashes[chunk] = hash;
  }
};

/// Stays on the device, so that the host never waits for it.
template <Device D>
class Fingerprint {
 public:
  template <Floating T>
  explicit Fingerprint(const Tensor<T, D>& x) {
    if (!x.defined()) return;
    shape_ = x.shape();
    hashes_ = Tensor<Index, D>::empty({ceil_div(x.numel(), HashChunk<T>::kChunk)});
    D::for_each(hashes_.numel(), HashChunk<T>::kChunk / 4,
                HashChunk<T>{dense(x).data(), x.numel(), hashes_.mutable_data()});
  }

  /// Throws now, or when the host next waits for the device.
  void require_same(const Fingerprint& other, const char* op, const char* reason) const {
    require(hashes_.defined() == other.hashes_.defined() && shape_ == other.shape_, op, "{}", reason);
    if (!hashes_.defined()) return;
    const auto differences = Tensor<Index, D>::empty(hashes_.shape());
    D::for_each(differences.numel(), 1,
                HashDifference{hashes_.data(), other.hashes_.data(), differences.mutable_data()});
    D::check_indices(differences.data(), differences.numel(), {.op = op, .limit = 1, .reason = reason});
  }

  struct HashDifference {
    const Index *first, *second;
    Index* differences;
    GRADUS_HOST_DEVICE void operator()(Index i) const { differences[i] = first[i] - second[i]; }
  };

 private:
  Shape shape_;
  Tensor<Index, D> hashes_;
};

}  // namespace gradus::detail
