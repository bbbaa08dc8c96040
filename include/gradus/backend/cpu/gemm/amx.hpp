#pragma once

// The matrix unit of Intel's Xeons, from Sapphire Rapids on. It has eight registers of 16 × 16 words, and one
// instruction multiplies two of them, as pairs of bf16, into a third. It is found at run time, in a build for
// AVX-512 BF16 on Linux. Define GRADUS_NO_AMX in every file to leave it alone.

#include <cstdint>

#include "gradus/backend/cpu/copy.hpp"
#include "gradus/backend/cpu/tile.hpp"

#if defined(__AVX512BF16__) && defined(__linux__) && !defined(__CUDA_ARCH__) && !defined(GRADUS_NO_AMX)
#define GRADUS_MAY_HAVE_AMX
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace gradus::cpu::detail {

inline constexpr Index kAmxSide = 32;   // Rows and columns of the sums in the registers
inline constexpr Index kAmxSteps = 16;  // Words of depth in one instruction

#ifdef GRADUS_MAY_HAVE_AMX

/// Linux lends the registers to a process that asks, if the CPU has them.
inline bool has_amx() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool is_granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return is_granted;
}

/// This thread's use of the registers. Releasing them keeps context switches short.
class Amx {
 public:
  explicit Amx(bool is_wanted = true) : is_used_(is_wanted && has_amx()) {
    struct alignas(64) Config {
      std::uint8_t palette = 1, reserved[15] = {};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Config kConfig{};
    if (is_used_) asm volatile("ldtilecfg %0" : : "m"(kConfig));
  }
  Amx(const Amx&) = delete;
  Amx& operator=(const Amx&) = delete;
  ~Amx() {
    if (is_used_) asm volatile("tilerelease");
  }

  /// kAmxSide rows and columns of c (+)= a·b. The rows of a are contiguous, and the steps a multiple of kAmxSteps.
  /// `fetch` is called between instructions, to prefetch while the unit works.
  template <std::invocable Fetch>
  static void multiply(const Tile<float>& tile, Fetch fetch) {
    const Index a_row = tile.a.row_stride, b_row = tile.b_stride, c_row = tile.c_stride;
    float *const upper = tile.c, *const lower = tile.c + 16 * c_row;
    if (tile.accumulate) {
      load<0>(upper, c_row), load<1>(upper + 16, c_row), load<2>(lower, c_row), load<3>(lower + 16, c_row);
    } else {
      asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
    }
    const float *a = tile.a.data, *b = tile.b;
    for (Index steps = tile.steps; steps > 0; steps -= kAmxSteps, a += kAmxSteps, b += kAmxSteps * b_row) {
      load<4>(a, a_row), load<6>(b, b_row), multiply_add<0, 4, 6>();
      load<7>(b + 16, b_row), multiply_add<1, 4, 7>();
      load<5>(a + 16 * a_row, a_row), multiply_add<2, 5, 6>(), multiply_add<3, 5, 7>();
      fetch();
    }
    store<0>(upper, c_row), store<1>(upper + 16, c_row), store<2>(lower, c_row), store<3>(lower + 16, c_row);
  }

  /// As multiply_tile, for attention's small tiles. False, with nothing done, unless the sizes fit the registers.
  [[gnu::noinline]] static bool try_multiply(const Tile<float>& whole, Index rows, Index columns) {
    constexpr Index kMostSteps = 128;
    const bool fits = rows % kAmxSide == 0 && columns % kAmxSide == 0 && whole.steps % kAmxSteps == 0 &&
                      whole.steps <= kMostSteps;
    if (!fits || !has_amx() || (whole.accumulate && whole.factor != 1)) return false;
    alignas(64) float transposed[kAmxSide * kMostSteps];
    for (Index row = 0; row < rows; row += kAmxSide) {
      Tile<float> tile = whole;
      tile.a = whole.a.from(row, 0);
      if (tile.a.column_stride != 1) {
        transpose_block(tile.a.data, tile.a.column_stride, transposed, tile.steps, tile.steps, kAmxSide);
        tile.a = {transposed, tile.steps};
      }
      for (Index column = 0; column < columns; column += kAmxSide) {
        tile.b = whole.b + column;
        tile.c = whole.c + row * whole.c_stride + column;
        multiply(tile, [] {});
      }
    }
    if (whole.factor != 1)
      copy_block(whole.c, whole.c_stride, whole.c, whole.c_stride, rows, columns, whole.factor);
    return true;
  }

 private:
  template <int kRegister>
  static void load(const float* source, Index stride) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(source), "r"(stride), "i"(kRegister) : "memory");
  }
  template <int kRegister>
  static void store(float* target, Index stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(target), "r"(stride), "i"(kRegister) : "memory");
  }
  template <int kSums, int kLeft, int kRight>
  static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }

  bool is_used_;
};

#else

inline bool has_amx() { return false; }

struct Amx {
  explicit Amx(bool /*is_wanted*/) {}
  static bool try_multiply(const Tile<float>& /*whole*/, Index /*rows*/, Index /*columns*/) { return false; }
};

#endif

}  // namespace gradus::cpu::detail
