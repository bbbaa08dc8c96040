#pragma once

// Loads, stores and reductions, with one interface for SIMD vectors and for scalars.

#include "gradus/backend/cpu/special_functions.hpp"

namespace gradus::cpu::detail {
GRADUS_BEGIN_INTRINSICS

using namespace gradus::detail;

/// How the CPU computes in the wide type A: `kSize` values at a time, as one R. By default that is one number.
template <Scalar A>
struct Lanes {
  using R = A;
  static constexpr int kSize = 1;

  template <Element T>
  GRADUS_HOST_DEVICE static R load(const T* source, int /*count*/ = 1) {
    return static_cast<A>(*source);
  }
  template <Element T>
  GRADUS_HOST_DEVICE static void store(T* target, R value, int /*count*/ = 1) {
    *target = static_cast<T>(value);
  }

  GRADUS_HOST_DEVICE static R reversed(R value) { return value; }
  GRADUS_HOST_DEVICE static R counting_from(Index first) { return static_cast<A>(first); }
  GRADUS_HOST_DEVICE static R multiply_add(R a, R b, R c) { return a * b + c; }
  GRADUS_HOST_DEVICE static R max(R a, R b) { return a < b ? b : a; }
  GRADUS_HOST_DEVICE static A sum(R value) { return value; }
  GRADUS_HOST_DEVICE static A max(R value) { return value; }
  GRADUS_HOST_DEVICE static void transpose(R (& /*block*/)[kSize]) {}
};

// nvcc's device pass also instantiates the CPU's kernels, and has no vector types.
#ifndef __CUDA_ARCH__
template <>
struct Lanes<float> {
  using R = Pack;
  static constexpr int kSize = Pack::kSize;

  static R load(const float* source) { return eigen::ploadu<Packet>(source); }
  static R load(const bf16* source) { return widen(source); }
  static void store(float* target, R value) { eigen::pstoreu(target, value.lanes); }
  static void store(bf16* target, R value) { narrow(target, value.lanes); }

  // A tail is padded with zeros and computed like any other pack, so a value never depends on its position.
  static R load(const float* source, int count) { return load_first(source, count); }
  static R load(const bf16* source, int count) {
    bf16 padded[kSize] = {};
    copy_partial(padded, source, count);
    return load(padded);
  }
  template <Floating T>
  static void store(T* target, R value, int count) {
#ifdef EIGEN_VECTORIZE_AVX512
    if constexpr (std::same_as<T, float>)
      return _mm512_mask_storeu_ps(target, static_cast<__mmask16>((1U << count) - 1), value.lanes);
#endif
    T padded[kSize];
    store(padded, value);
    copy_partial(target, padded, count);
  }

  static R reversed(R value) { return eigen::preverse(value.lanes); }
  static R counting_from(Index first) { return eigen::plset<Packet>(static_cast<float>(first)); }
  static R multiply_add(R a, R b, R c) { return cpu::multiply_add(a, b, c); }
  static R max(R a, R b) { return eigen::pmax(a.lanes, b.lanes); }
  static float sum(R value) { return eigen::predux(value.lanes); }
  static float max(R value) { return eigen::predux_max(value.lanes); }

  static void transpose(R (&block)[kSize]) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // A vector type is a template argument, as all over Eigen.
    eigen::PacketBlock<Packet, kSize> packets;
#pragma GCC diagnostic pop
#pragma GCC unroll 16
    for (int row = 0; row < kSize; ++row) packets.packet[row] = block[row].lanes;
    eigen::ptranspose(packets);
#pragma GCC unroll 16
    for (int row = 0; row < kSize; ++row) block[row] = packets.packet[row];
  }

 private:
  /// Fewer than kSize elements, by fixed-size moves: a call to memcpy would make the kernel spill its registers.
  template <Floating T>
  static void copy_partial(T* target, const T* source, int count) {
#pragma GCC unroll 4
    for (int piece = kSize / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      std::memcpy(static_cast<void*>(target), source, sizeof(T) * static_cast<std::size_t>(piece));
      target += piece;
      source += piece;
    }
  }
};
#endif

GRADUS_END_INTRINSICS
}  // namespace gradus::cpu::detail
