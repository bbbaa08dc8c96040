#pragma once

// A fast, non-cryptographic 64-bit checksum.

#include <array>
#include <cstring>
#include <string>
#include <string_view>

#include "gradus/core/error.hpp"
#include "gradus/core/random.hpp"

namespace gradus::detail {

/// Detects corruption, not tampering. Stored runs hold its values, so the algorithm must never change.
class Checksum {
 public:
  /// The result also depends on how the data is split into pieces.
  void add(std::string_view piece) {
    std::array<std::uint64_t, 4> lanes{value_, piece.size(), 2, 3};
    const auto absorb = [&lanes](const char* bytes, std::size_t count) {
      std::array<std::uint64_t, 4> words{};
      std::memcpy(words.data(), bytes, count);
      for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i] = mix64(lanes[i] ^ words[i]);
    };
    for (; piece.size() >= sizeof lanes; piece.remove_prefix(sizeof lanes)) absorb(piece.data(), sizeof lanes);
    if (!piece.empty()) absorb(piece.data(), piece.size());
    for (const std::uint64_t lane : lanes) value_ = mix64(value_ ^ lane);
  }

  std::string to_string() const { return fmt::format("{:016x}", value_); }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace gradus::detail
