#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("blocks from slabs do not overlap, and a slab outlives all but its last block") {
  cpu::detail::Slabs slabs;
  Rng rng{1};
  std::vector<std::span<char>> blocks;
  for (int round = 0; round < 300; ++round) {
    const Index bytes = 1 + rng.below(round % 7 == 0 ? 3'000'000 : 400'000);
    const auto block = blocks.emplace_back(static_cast<char*>(slabs.allocate(bytes)), bytes);
    block.front() = block.back() = static_cast<char>(bytes);
    if (rng.below(3) != 0) continue;
    std::swap(blocks[static_cast<std::size_t>(rng.below(std::ssize(blocks)))], blocks.back());
    slabs.release(blocks.back().data());
    blocks.pop_back();
  }
  std::sort(blocks.begin(), blocks.end(), [](auto a, auto b) { return std::less<>{}(a.data(), b.data()); });
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    CHECK(blocks[i].back() == static_cast<char>(blocks[i].size()));
    if (i + 1 < blocks.size()) CHECK(std::less<>{}(&blocks[i].back(), blocks[i + 1].data()));
    slabs.release(blocks[i].data());
  }
}

}  // namespace
}  // namespace gradus::testing
