#pragma once

// The instruction set that this program is built for, and the CPU controls that depend on it.

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <cstdint>

#if defined(__AVX512BF16__) && defined(__AVX512F__)
#define GRADUS_ISA "avx512bf16"
#elif defined(__AVX512F__)
#define GRADUS_ISA "avx512"
#elif defined(__AVX2__) && defined(__FMA__)
#define GRADUS_ISA "avx2"
#elif defined(__AVX__)
#define GRADUS_ISA "avx"
#elif defined(__x86_64__)
#define GRADUS_ISA "sse"
#elif defined(__aarch64__)
#define GRADUS_ISA "neon"
#else
#define GRADUS_ISA "generic"
#endif

// Inline code is shared between files, so files built for different instruction sets would crash at run time.
// Each file defines one symbol in a section group named after its set. The linker merges groups of one name,
// and reports the symbol, whose name is the message, when two remain.
#if defined(__ELF__) && !defined(__CUDA_ARCH__)
asm(".ifndef .Lgradus_" GRADUS_ISA
    "\n"
    ".pushsection .rodata.gradus_isa,\"aG\",%progbits,gradus_" GRADUS_ISA
    ",comdat\n"
    ".globl gradus_needs_the_same_march_flag_in_every_file\n"
    ".hidden gradus_needs_the_same_march_flag_in_every_file\n"
    "gradus_needs_the_same_march_flag_in_every_file:\n"
    ".Lgradus_" GRADUS_ISA
    ": .byte 0\n"
    ".popsection\n"
    ".endif");
#endif

namespace gradus::cpu::detail {

/// Treats denormal numbers as zero within its scope. They can cost a hundred cycles each.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) { set_mode(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = 1 << 24;  // FPCR.FZ
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#endif

  std::uint64_t saved_;
};

/// Tells the core that this thread is only waiting.
inline void spin_hint() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace gradus::cpu::detail
