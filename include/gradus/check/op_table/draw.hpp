#pragma once

// Shapes and values for one run of an op. They are made on the host, so every type and device gets the same.

#include <string_view>
#include <vector>

#include "gradus/core/bf16.hpp"
#include "gradus/core/random.hpp"
#include "gradus/core/shape.hpp"

namespace gradus::detail {

enum class Domain {
  kAny,       ///< (-2, 2)
  kPositive,  ///< [0.5, 2]
  kUnit,      ///< [0.1, 0.9]
  kDistinct,  ///< Of either sign, with no ties among the first 1536.
};

struct Draw {
  std::uint64_t seed = 0;
  bool strided = false;   ///< Give the op transposed and sliced views in place of contiguous tensors.
  char fixed_letter = 0;  ///< This letter stands for `fixed_size`, not for a random one.
  Index fixed_size = 0;
  std::array<Index, 26> sizes{};  ///< The same for each letter whose entry is positive

  /// a to o are short, p to t span several attention tiles, and u to z span a few vectors. Even seeds give odd
  /// sizes.
  Index size(char letter) const {
    if (letter == fixed_letter) return fixed_size;
    if (const Index given = sizes.at(static_cast<std::size_t>(letter - 'a')); given > 0) return given;
    Rng rng = Rng{seed}.stream({&letter, 1});
    const Index drawn = letter < 'p' ? 3 + rng.below(3) : (letter < 'u' ? 70 + rng.below(60) : 17 + rng.below(40));
    return seed % 2 == 0 ? drawn | 1 : drawn;
  }

  /// "a 2w, 1 w, " gives [a, 2·w], [1, w] and a scalar.
  std::vector<Shape> shapes(std::string_view pattern) const {
    std::vector<Shape> all(1);
    char previous = ' ';
    for (const char symbol : pattern) {
      if (symbol == ',') {
        all.emplace_back();
      } else if (symbol != ' ') {
        if (previous == ' ' || previous == ',') all.back().push_back(1);
        all.back()[-1] *= symbol <= '9' ? symbol - '0' : size(symbol);
      }
      previous = symbol;
    }
    return all;
  }
};

/// Every value is exact in bf16.
inline std::vector<double> draw_values(Index count, Domain domain, Rng& rng) {
  constexpr Index kSteps = 1536, kCoprimeStride = 949;
  const double low = domain == Domain::kAny ? -2 : (domain == Domain::kUnit ? 0.1 : 0.5);
  const double high = domain == Domain::kUnit ? 0.9 : 2;
  const Index start = rng.below(kSteps);
  std::vector<double> values;
  for (Index i = 0; i < count; ++i) {
    bf16 value = low + (high - low) * rng.uniform();
    if (domain == Domain::kDistinct) {
      const Index step = (start + i * kCoprimeStride) % kSteps;
      value.bits = static_cast<std::uint16_t>(bf16(0.0625).bits + step / 2 + (step % 2 << 15));
    }
    values.push_back(static_cast<float>(value));
  }
  return values;
}

}  // namespace gradus::detail
