#pragma once

// All that only nvcc can compile. The emulator in tests/ replaces this file and no other.
// Functors compile for the host too, so these have host bodies, which never run.

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>

#include "gradus/core/allocator.hpp"
#include "gradus/core/bf16.hpp"

#define GRADUS_KERNEL __global__ __launch_bounds__(256, 2) void
/// Marks a kernel's argument as read in place, so that indexing it makes no local copy.
#define GRADUS_IN_PLACE __grid_constant__

#ifdef __CUDA_ARCH__
#define GRADUS_ON_DEVICE(on_device, on_host) on_device
#define GRADUS_UNROLL _Pragma("unroll")
#define GRADUS_NO_UNROLL _Pragma("unroll 1")
#else
#define GRADUS_ON_DEVICE(on_device, on_host) on_host
#define GRADUS_UNROLL
#define GRADUS_NO_UNROLL
#endif

namespace gradus::cuda::detail {

inline constexpr bool kIsEmulated = false;
/// Lets a memory checker see through the allocator's cache. Real hardware has none.
inline constexpr decltype(CachingAllocator::Source::guard) kMemoryGuard = nullptr;

GRADUS_HOST_DEVICE int thread_in_block() { return GRADUS_ON_DEVICE(static_cast<int>(threadIdx.x), 0); }
GRADUS_HOST_DEVICE int threads_in_block() { return GRADUS_ON_DEVICE(static_cast<int>(blockDim.x), 1); }
GRADUS_HOST_DEVICE Index block_in_grid() { return GRADUS_ON_DEVICE(blockIdx.x, 0); }
GRADUS_HOST_DEVICE Index blocks_in_grid() { return GRADUS_ON_DEVICE(gridDim.x, 1); }

GRADUS_HOST_DEVICE void sync_warp() { GRADUS_ON_DEVICE(__syncwarp(), void()); }
GRADUS_HOST_DEVICE void sync_block() { GRADUS_ON_DEVICE(__syncthreads(), void()); }

/// The value of the lane whose number is this lane's, xor `distance`. All 32 lanes must call it.
template <std::floating_point A>
GRADUS_HOST_DEVICE A swap_lanes(A value, [[maybe_unused]] int distance) {
  return GRADUS_ON_DEVICE(__shfl_xor_sync(0xFFFFFFFFU, value, distance), value);
}

/// One bit for each lane of the warp, set where the condition holds. All 32 lanes must call it.
GRADUS_HOST_DEVICE unsigned lanes_where(bool condition) {
  return GRADUS_ON_DEVICE(__ballot_sync(0xFFFFFFFFU, condition), condition ? 1U : 0U);
}

GRADUS_HOST_DEVICE int lowest_bit(unsigned bits) {
  return GRADUS_ON_DEVICE(__ffs(static_cast<int>(bits)) - 1, __builtin_ctz(bits));
}

/// One access to device memory, of at most 16 bytes. The address must be a multiple of the size.
template <class T>
GRADUS_HOST_DEVICE T load_global(const T* source) {
  return *source;
}

template <class T>
GRADUS_HOST_DEVICE void store_global([[maybe_unused]] T* target, [[maybe_unused]] T value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 16) {  // The compiler splits some plain assignments into four stores.
    std::uint32_t words[4];
    memcpy(words, &value, sizeof words);
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(target)), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  } else {
    *target = value;
  }
#endif
}

/// The bits of two bf16, the first in the lower half. From sm_80 on, one instruction rounds both.
GRADUS_HOST_DEVICE std::uint32_t round_to_bf16_pair(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return bf16(first).bits | std::uint32_t{bf16(second).bits} << 16;
#endif
}

/// 32 numbers that the threads of a block share. They start undefined.
template <std::floating_point A>
GRADUS_HOST_DEVICE A* shared_numbers() {
#ifdef __CUDA_ARCH__
  __shared__ A numbers[32];
  return numbers;
#else
  return nullptr;
#endif
}

/// The `row_bytes` of this launch, which the threads of a block share. They start undefined.
GRADUS_HOST_DEVICE void* shared_row() {
#ifdef __CUDA_ARCH__
  extern __shared__ uint4 row[];
  return row;
#else
  return nullptr;
#endif
}

template <class... Args>
cudaError_t start_kernel(void (*kernel)(Args...), unsigned grid, unsigned block, unsigned row_bytes,
                         cudaStream_t stream, Args... args) {
  void* addresses[] = {&args..., nullptr};
  const auto* const function = reinterpret_cast<const void*>(kernel);
  // Beyond 48 kB a kernel must ask. If that fails, so does the launch.
  if (row_bytes > 0)
    cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(row_bytes));
  return cudaLaunchKernel(function, grid, block, addresses, row_bytes, stream);
}

/// The architectures that this file is compiled for, as 10·sm.
inline constexpr int kBuiltFor[] = {__CUDA_ARCH_LIST__};

}  // namespace gradus::cuda::detail

#undef GRADUS_ON_DEVICE
