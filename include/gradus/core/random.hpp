#pragma once

// A counter-based random number generator that gives the same numbers on every device.

#include <cstdint>
#include <string_view>

#include "gradus/core/config.hpp"
#include "gradus/core/draw_log.hpp"
#include "gradus/core/host_events.hpp"

namespace gradus {
namespace detail {

/// SplitMix64's output function: a bijection in which every input bit reaches every output bit.
GRADUS_HOST_DEVICE constexpr std::uint64_t mix64(std::uint64_t x) {
  x += 0x9E3779B97F4A7C15ULL;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

/// MurmurHash3's finaliser. It is 32 bits wide so that a loop over counters vectorises.
GRADUS_HOST_DEVICE constexpr std::uint32_t mix32(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6BU;
  x = (x ^ (x >> 13)) * 0xC2B2AE35U;
  return x ^ (x >> 16);
}

}  // namespace detail

/// One stream of random numbers, each a pure function of its counter.
struct RandomKey {
  std::uint64_t value;

  GRADUS_HOST_DEVICE std::uint32_t bits(Index counter) const {
    const auto low = static_cast<std::uint32_t>(counter);
    const auto high = static_cast<std::uint32_t>(counter >> 32);
    const std::uint32_t first = detail::mix32(low ^ static_cast<std::uint32_t>(value));
    return detail::mix32(first + static_cast<std::uint32_t>(value >> 32) + high * 0x9E3779B9U);
  }

  GRADUS_HOST_DEVICE std::uint64_t bits64(Index counter) const {
    return detail::mix64(value ^ detail::mix64(static_cast<std::uint64_t>(counter)));
  }

  /// In [0, 1), on a grid of 2^-24.
  GRADUS_HOST_DEVICE float uniform(Index counter) const {
    return static_cast<float>(static_cast<std::int32_t>(bits(counter) >> 8)) * 0x1p-24F;
  }
};

/// A seed, a stream and a counter. A copy produces the same sequence.
class Rng {
 public:
  explicit Rng(std::uint64_t seed = 0) : key_{detail::mix64(seed)} {}

  /// An independent stream that depends on the name, and not on what has been drawn so far.
  Rng stream(std::string_view name) const {
    std::uint64_t hash = key_.value;
    for (const char letter : name) hash = detail::mix64(hash ^ static_cast<unsigned char>(letter));
    return Rng{hash};
  }

  /// A new independent stream on every call.
  Rng split() { return Rng{key_.bits64(reserve(1))}; }

  RandomKey key() const { return key_; }
  Index counter() const { return detail::DrawLog::first_counter({key_.value, counter_, 0}); }

  /// Reserves `count` counters and returns the first.
  Index reserve(Index count) {
    detail::note_host_event();
    const Index first = detail::DrawLog::first_counter({key_.value, counter_, count});
    if (first == counter_) counter_ += count;  // Otherwise `recompute` is repeating an earlier draw.
    return first;
  }

  /// In [0, 1).
  double uniform() { return static_cast<double>(key_.bits64(reserve(1)) >> 11) * 0x1p-53; }

  /// In [0, limit), for a positive limit.
  Index below(Index limit) {
    return static_cast<Index>(key_.bits64(reserve(1)) % static_cast<std::uint64_t>(limit));
  }

 private:
  RandomKey key_;
  Index counter_ = 0;
};

}  // namespace gradus
