#include "support/testing.hpp"

namespace gradus::testing {
namespace {

CachingAllocator small_allocator() {
  return {{"test", detail::allocate_aligned, [](void* block) { std::free(block); }, nullptr}, 1 << 20};
}

TEST_CASE("a released block serves the next request of its size") {
  auto allocator = small_allocator();
  void* const first = allocator.allocate(4096);
  CHECK(reinterpret_cast<std::uintptr_t>(first) % 64 == 0);
  allocator.release(first, 4096);
  CHECK(allocator.stats().in_use == 0);
  CHECK(allocator.allocate(4090) == first);
  CHECK(allocator.stats().new_blocks == 1);
  CHECK(allocator.stats().peak == 4096);
  allocator.release(first, 4090);
  allocator.empty_cache();
  CHECK(allocator.stats().reserved == 0);
}

TEST_CASE("the cache gives way before the limit is reported") {
  auto allocator = small_allocator();
  allocator.release(allocator.allocate(700'000), 700'000);
  void* const block = allocator.allocate(500'000);
  CHECK_THROWS_AS(allocator.allocate(700'000), OutOfMemory);
  allocator.release(block, 500'000);
  allocator.empty_cache();
}

TEST_CASE("a tensor too large for memory is an error that gives its size") {
  CHECK_FAILS(Tensor<float>::empty({1 << 25, 1 << 25}), "a tensor needs 4503599.6 GB");
  CHECK_FAILS(Tensor<float>::empty({Index{1} << 40, Index{1} << 40}), "at most 2^56 elements");
  CHECK_FAILS(Tensor<float>::empty({2, -1}), "must not be negative; got [2, -1]");
}

}  // namespace
}  // namespace gradus::testing
