#pragma once

// The emulator's form of include/gradus/backend/cuda/intrinsics.hpp, which explains each name.

#include <cuda_runtime_api.h>

#include <bit>
#include <cstdint>
#include <typeinfo>

#include "emulator/threads.hpp"
#include "gradus/core/allocator.hpp"
#include "gradus/core/bf16.hpp"

#define GRADUS_KERNEL void
#define GRADUS_IN_PLACE
#define GRADUS_UNROLL
#define GRADUS_NO_UNROLL

namespace gradus::cuda::detail {

inline constexpr bool kIsEmulated = true;
inline constexpr auto kMemoryGuard = emulator::guard_block;

inline int thread_in_block() { return emulator::position.thread; }
inline int threads_in_block() { return emulator::position.threads; }
inline Index block_in_grid() { return emulator::position.block; }
inline Index blocks_in_grid() { return emulator::position.blocks; }

inline void sync_warp() { emulator::exchange_in_warp(0); }
inline void sync_block() { emulator::wait_for_block(); }

template <std::floating_point A>
A swap_lanes(A value, int distance) {
  return static_cast<A>(emulator::exchange_in_warp(value)[(thread_in_block() ^ distance) % 32]);
}

inline unsigned lanes_where(bool condition) {
  const double* votes = emulator::exchange_in_warp(condition ? 1 : 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] != 0 ? 1U << lane : 0U;
  return bits;
}

inline int lowest_bit(unsigned bits) { return std::countr_zero(bits); }

template <class T>
T load_global(const T* source) {
  return emulator::admit_access(source, sizeof(T), false) ? *source : T{};
}

template <class T>
void store_global(T* target, T value) {
  if (emulator::admit_access(target, sizeof(T), true)) *target = value;
}

inline std::uint32_t round_to_bf16_pair(float first, float second) {
  return bf16(first).bits | std::uint32_t{bf16(second).bits} << 16;
}

template <std::floating_point A>
A* shared_numbers() {
  return static_cast<A*>(emulator::shared_memory());
}

inline void* shared_row() { return emulator::shared_row(); }

/// The arguments are copied now, as a real launch or capture copies them.
template <class... Args>
cudaError_t start_kernel(void (*kernel)(Args...), unsigned grid, unsigned block, unsigned row_bytes,
                         cudaStream_t stream, Args... args) {
  return emulator::start_grid(
      grid, block, row_bytes, stream, [=] { kernel(args...); }, typeid(kernel));
}

inline constexpr int kBuiltFor[] = {700, 900};

}  // namespace gradus::cuda::detail
