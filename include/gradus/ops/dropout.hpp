#pragma once

// Dropout, and the on-device random generator that it uses.

#include "gradus/autograd/rerun.hpp"
#include "gradus/kernels/dropout.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {

/// A generator whose counter lives on the device, where a replayed step can advance it. Copies share the counter.
template <Device D = Cpu>
class DeviceRng {
 public:
  explicit DeviceRng(Rng rng) : key_(rng.key()), counter_(full<Index, D>({}, rng.counter())) {}

  RandomKey key() const { return key_; }
  const Tensor<Index, D>& counter() const { return counter_; }

  /// Reserves `count` counters and returns the first.
  Tensor<Index, D> reserve(Index count) const {
    detail::note_counter(counter_);
    auto first = counter_.clone();
    detail::map_into(counter_, detail::Affine<Index>{1, count}, counter_);
    return first;
  }

 private:
  RandomKey key_;
  Tensor<Index, D> counter_;
};

namespace detail {

/// One draw of a dropout mask. Backward computes the mask again from this.
template <Device D>
struct DropoutDraw {
  float probability = 0;
  RandomKey key{};
  Tensor<Index, D> first_counter;

  DropoutDraw() = default;
  DropoutDraw(const char* op, double p, const DeviceRng<D>& rng, Index count)
      : probability(static_cast<float>(p)), key(rng.key()) {
    require(p >= 0 && p <= 1, op, "the dropout probability must be in [0, 1]; got {}", p);
    first_counter = rng.reserve(count);
  }

  DropoutMask mask() const { return {probability, key, data_or_null(first_counter)}; }

  template <Floating T>
  Tensor<T, D> apply(const Tensor<T, D>& x) const {
    using Kernel = DropoutKernel<T>;
    auto y = Tensor<T, D>::empty(x.shape());
    D::template rows<Wide<T>>(ceil_div(x.numel(), Kernel::kWidth), Kernel::kWidth,
                              Kernel{dense(x).data(), y.mutable_data(), x.numel(), mask()});
    return record("dropout", std::move(y), inputs(x),
                  differentiable([draw = *this](const auto& dy, auto dx) { dx += draw.apply(dy); }));
  }
};

}  // namespace detail

/// Zeros each element with probability p and scales the rest by 1 / (1 - p). Element i uses counter i, so two calls
/// on the halves of a batch drop what one call on the whole would.
template <Floating T, Device D>
Tensor<T, D> dropout(const Tensor<T, D>& x, double p, const DeviceRng<D>& rng) {
  if (p == 0) return x;
  return detail::DropoutDraw<D>("dropout", p, rng, x.numel()).apply(x);
}

template <Floating T, Device D>
Tensor<T, D> dropout(const Tensor<T, D>& x, double p, Rng& rng) {
  const DeviceRng<D> on_device(rng);
  rng.reserve(x.numel());
  return dropout(x, p, on_device);
}

}  // namespace gradus
