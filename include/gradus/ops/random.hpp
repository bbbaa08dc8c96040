#pragma once

// Random tensors. Element i depends only on the generator's key and on its counter plus i.

#include "gradus/kernels/random.hpp"
#include "gradus/ops/cast.hpp"

namespace gradus {
namespace detail {

template <std::floating_point A, Device D, bool kNormal>
Tensor<A, D> random_fill(const Shape& shape, Rng& rng) {
  using Kernel = RandomFill<A, kNormal>;
  auto y = Tensor<A, D>::empty(shape);
  D::template rows<A>(ceil_div(y.numel(), Kernel::kWidth), Kernel::kWidth,
                      Kernel{y.mutable_data(), y.numel(), rng.key(), rng.reserve(y.numel())});
  return y;
}

/// Rounds down to a multiple of 2^-8, since rounding to the nearest bf16 could reach 1.
struct FloorToBf16Grid {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return floor(x * R(256)) / R(256);
  }
};

struct RandomIndex {
  Index* y;
  Index low;
  std::uint64_t span;
  RandomKey key;
  Index first_counter;
  GRADUS_HOST_DEVICE void operator()(Index i) const {
    y[i] = low + static_cast<Index>(key.bits64(first_counter + i) % span);
  }
};

}  // namespace detail

/// Uniform in [0, 1).
template <Floating T = float, Device D = Cpu>
Tensor<T, D> rand(const Shape& shape, Rng& rng) {
  auto y = detail::random_fill<Wide<T>, D, false>(shape, rng);
  if constexpr (std::same_as<T, bf16>) {
    return detail::map<T>("rand", detail::FloorToBf16Grid{}, y);
  } else {
    return y;
  }
}

/// Normal, with mean 0 and variance 1.
template <Floating T = float, Device D = Cpu>
Tensor<T, D> randn(const Shape& shape, Rng& rng) {
  return cast<T>(detail::random_fill<Wide<T>, D, true>(shape, rng));
}

/// Uniform in [low, high).
template <Device D = Cpu>
Tensor<Index, D> randint(Index low, Index high, const Shape& shape, Rng& rng) {
  require(low < high, "randint", "low must be below high; got {} and {}", low, high);
  auto y = Tensor<Index, D>::empty(shape);
  D::for_each(y.numel(), 4,
              detail::RandomIndex{y.mutable_data(), low, static_cast<std::uint64_t>(high - low), rng.key(),
                                  rng.reserve(y.numel())});
  return y;
}

}  // namespace gradus
