#pragma once

// Launches kernels on the stream.

#include <type_traits>

#include "gradus/backend/cuda/stream.hpp"

namespace gradus::cuda::detail {

inline constexpr int kWarp = 32, kBlock = 256;

struct BlockShape {
  BlockShape(int thread_count, Index bytes = 0)
      : threads(static_cast<unsigned>(thread_count)), row_bytes(static_cast<unsigned>(bytes)) {}
  unsigned threads, row_bytes;  // See shared_row.
};

/// Every kernel starts here. The grid is capped, so each kernel loops over what is left.
template <class... Args>
void launch(void (*kernel)(Args...), Index grid, BlockShape block, std::type_identity_t<Args>... args) {
  static_assert((std::is_trivially_copyable_v<Args> && ...), "a kernel's arguments are copied as bytes");
  static_assert((sizeof(Args) + ... + 0) <= 4000, "a kernel's arguments must fit in 4 kB");
  if (grid == 0) return;
  const auto blocks = static_cast<unsigned>(smaller(grid, Index{1} << 20));
  check(start_kernel<Args...>(kernel, blocks, block.threads, block.row_bytes, Stream::instance().handle(), args...),
        "a kernel launch");
}

/// Small blocks for small jobs.
inline int block_for(Index threads) { return static_cast<int>(smaller(round_up(threads, kWarp), kBlock)); }

GRADUS_HOST_DEVICE Index thread_in_grid() { return block_in_grid() * threads_in_block() + thread_in_block(); }
GRADUS_HOST_DEVICE Index threads_in_grid() { return blocks_in_grid() * threads_in_block(); }

template <class Kernel>
GRADUS_KERNEL each_kernel(const GRADUS_IN_PLACE Kernel kernel, Index count) {
  GRADUS_NO_UNROLL
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) kernel(i);
}

/// kernel(i) for i in [0, count), each on its own thread.
template <class Kernel>
void for_each(Index count, const Kernel& kernel) {
  launch(each_kernel<Kernel>, ceil_div(count, kBlock), block_for(count), kernel, count);
}

}  // namespace gradus::cuda::detail
