#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <typeinfo>

// What an emulated kernel can call.

namespace gradus::emulator {

struct Position {
  int thread, threads;
  std::int64_t block, blocks;
};

/// Of the thread that is running.
inline Position position{};

/// Waits for all 32 lanes of the warp, and returns the value that each gave.
const double* exchange_in_warp(double value);
void wait_for_block();

/// 256 bytes, which are NaN when a block starts.
void* shared_memory();
void* shared_row();

/// False, with a fault, if the address is not a multiple of the size, which is a power of two.
bool admit_access(const void* address, std::size_t bytes, bool is_store);

cudaError_t start_grid(unsigned blocks, unsigned threads, unsigned row_bytes, cudaStream_t stream,
                       std::function<void()> kernel, const std::type_info& signature);

/// From here on in the stream, only the first `usable` bytes of a cached block may be written, and they hold NaN.
void guard_block(void* block, std::int64_t usable, std::int64_t bytes);

}  // namespace gradus::emulator
