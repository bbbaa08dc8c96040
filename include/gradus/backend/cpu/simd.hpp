#pragma once

// The few vector operations that Eigen's packets lack, each with a portable form.

#include <cstdint>
#include <cstring>

#include "gradus/backend/cpu/eigen_core.hpp"
#include "gradus/backend/cpu/isa.hpp"
#include "gradus/core/bf16.hpp"
#include "gradus/kernels/real.hpp"

#ifndef EIGEN_VECTORIZE
#error "Gradus needs Eigen's vector code: do not define EIGEN_DONT_VECTORIZE, and under nvcc define EIGEN_NO_CUDA"
#endif

// Before version 19, clang's optimiser can crash on the vector types of these instructions' intrinsics.
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__) && defined(__clang__) && __clang_major__ < 19
#define GRADUS_BF16_IN_ASSEMBLY
#endif

namespace gradus::cpu::detail {
GRADUS_BEGIN_INTRINSICS

namespace eigen = Eigen::internal;

using Packet = eigen::packet_traits<float>::type;
inline constexpr int kPacketSize = eigen::packet_traits<float>::size;

/// A packet's bits, as integers.
using Words [[gnu::vector_size(sizeof(Packet))]] = std::uint32_t;

template <class To, class From>
To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

/// The value, but -ffast-math cannot regroup the arithmetic before it with the arithmetic after it.
inline Packet opaque_packet(Packet value) {
#if defined(GRADUS_FAST_MATH) && defined(__x86_64__)
  asm("" : "+v"(value));
#elif defined(GRADUS_FAST_MATH) && defined(__aarch64__)
  asm("" : "+w"(value));
#elif defined(GRADUS_FAST_MATH)
  asm("" : "+m"(value));
#endif
  return value;
}

/// On x86, -ffast-math would multiply by an approximate 1 / b, and turn 1 / ∞ into NaN.
inline Packet exact_quotient(Packet a, Packet b) {
#if defined(GRADUS_FAST_MATH) && defined(EIGEN_VECTORIZE_AVX)
  asm("vdivps %1, %0, %0" : "+v"(a) : "v"(b));
  return a;
#elif defined(GRADUS_FAST_MATH) && defined(EIGEN_VECTORIZE_SSE2)
  asm("divps %1, %0" : "+x"(a) : "x"(b));
  return a;
#else
  return eigen::pdiv(a, b);
#endif
}

inline Packet widen(const bf16* source) {
#if defined(EIGEN_VECTORIZE_AVX512)
  const auto words =
      same_bits<Words>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(source))));
#elif defined(EIGEN_VECTORIZE_AVX2)
  const auto words =
      same_bits<Words>(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
#else
  Words words{};
  for (int lane = 0; lane < kPacketSize; ++lane) words[lane] = source[lane].bits;
#endif
  return same_bits<Packet>(words << 16);
}

/// Rounds as bf16's constructor does.
inline void narrow(bf16* target, Packet value) {
#if defined(GRADUS_BF16_IN_ASSEMBLY)
  __m256i rounded;
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(value));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), rounded);
#elif defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__)
  const auto rounded = _mm512_cvtneps_pbh(value);
  std::memcpy(static_cast<void*>(target), &rounded, sizeof rounded);
#else
  const auto bits = same_bits<Words>(value);
  const auto is_number = same_bits<Words>(eigen::pcmp_eq(value, opaque_packet(value)));
  const Words rounded = ((bits + 0x7FFFU + ((bits >> 16) & 1U)) | ~is_number) >> 16;  // All ones is a NaN.
#if defined(EIGEN_VECTORIZE_AVX512)
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), _mm512_cvtepi32_epi16(same_bits<__m512i>(rounded)));
#elif defined(EIGEN_VECTORIZE_AVX2)
  const auto words = same_bits<__m256i>(rounded);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(target),
                   _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
#else
  for (int lane = 0; lane < kPacketSize; ++lane) target[lane].bits = static_cast<std::uint16_t>(rounded[lane]);
#endif
#endif
}

/// Eigen's own is an approximation on x86, and turns infinity into NaN.
inline Packet exact_sqrt(Packet value) {
#if defined(GRADUS_FAST_MATH) && defined(EIGEN_VECTORIZE_AVX)
  asm("vsqrtps %0, %0" : "+v"(value));
  return value;
#elif defined(GRADUS_FAST_MATH) && defined(EIGEN_VECTORIZE_SSE2)
  asm("sqrtps %0, %0" : "+x"(value));
  return value;
#elif defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_sqrt_ps(value);
#elif defined(EIGEN_VECTORIZE_AVX)
  return _mm256_sqrt_ps(value);
#elif defined(EIGEN_VECTORIZE_SSE2)
  return _mm_sqrt_ps(value);
#else
  return eigen::psqrt(value);
#endif
}

/// The first `count` floats, then zeros. Memory past them is not touched.
inline Packet load_first(const float* source, int count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), source);
#elif defined(EIGEN_VECTORIZE_AVX2)
  return _mm256_maskload_ps(
      source, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
#else
  float padded[kPacketSize] = {};
  std::memcpy(padded, source, sizeof(float) * static_cast<std::size_t>(count));
  return eigen::ploadu<Packet>(padded);
#endif
}

#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__)
inline constexpr bool kHasBf16Dot = true;
#else
inline constexpr bool kHasBf16Dot = false;
#endif

/// sum + a₀·b₀ + a₁·b₁, where each 32-bit lane of a and b holds two bf16. The portable form lets every machine
/// test the code around the instruction.
inline Packet dot_pairs(Packet a, Packet b, Packet sum) {
#if defined(GRADUS_BF16_IN_ASSEMBLY)
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#elif defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sum, same_bits<__m512bh>(a), same_bits<__m512bh>(b));
#else
  const auto first = [](Packet pairs) { return same_bits<Packet>(same_bits<Words>(pairs) << 16); };
  const auto second = [](Packet pairs) { return same_bits<Packet>(same_bits<Words>(pairs) & 0xFFFF0000U); };
  return eigen::pmadd(first(a), first(b), eigen::pmadd(second(a), second(b), sum));
#endif
}

GRADUS_END_INTRINSICS
}  // namespace gradus::cpu::detail
