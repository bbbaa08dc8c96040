// Device memory: one range of addresses that is inaccessible except while the device works.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "emulator/machine.hpp"
#include "emulator/threads.hpp"

namespace gradus::emulator {

namespace {

constexpr std::size_t kArenaBytes = std::size_t{256} << 30, kZone = 256, kPage = 4096;
constexpr char kNan = '\xFF', kUntouched = '\xFE';  // Either is far from any right result, in every type.

struct Block {
  std::size_t bytes, usable;
};

struct Arena {
  char* const start =
      static_cast<char*>(mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t used = 0;  // Addresses are never used twice, so a stale one stays invalid.
  std::map<const char*, Block> blocks{};
  std::int64_t allocated = 0;
};

Arena& arena() {
  static auto* const instance = new Arena;
  return *instance;
}

void check_zones(const char* data, const Block& block) {
  const auto is_intact = [](const char* zone) { return std::count(zone, zone + kZone, kUntouched) == kZone; };
  if (!is_intact(data - kZone)) report_fault("a write before the start of a tensor");
  if (!is_intact(data + block.usable))
    report_fault("a write past the end of a tensor of " + std::to_string(block.usable) + " bytes");
}

void prepare(char* data, Block& block, std::size_t usable) {
  block.usable = usable;
  if (observer != nullptr) madvise(data - kZone, block.bytes + 2 * kZone, MADV_DONTNEED);
  std::memset(data - kZone, kUntouched, kZone);
  if (settings().does_work && observer == nullptr) std::memset(data, kNan, usable);
  std::memset(data + usable, kUntouched, kZone);
}

}  // namespace

void open_memory(bool is_open) {
  mprotect(arena().start, arena().used, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void* allocate_memory(std::size_t bytes) {
  Arena& memory = arena();
  const std::size_t span = (bytes + 2 * kZone + kPage - 1) / kPage * kPage;
  if (memory.allocated + static_cast<std::int64_t>(bytes) > settings().memory_bytes ||
      memory.used + span > kArenaBytes)
    return nullptr;
  char* const data = memory.start + memory.used + kZone;
  memory.used += span;
  memory.allocated += static_cast<std::int64_t>(bytes);
  mprotect(data - kZone, span, PROT_READ | PROT_WRITE);
  prepare(data, memory.blocks[data] = {bytes, bytes}, bytes);
  mprotect(data - kZone, span, PROT_NONE);
  return data;
}

bool free_memory(void* block) {
  const auto found = arena().blocks.find(static_cast<char*>(block));
  if (found == arena().blocks.end()) return false;
  madvise(static_cast<char*>(block) - kZone, found->second.bytes + 2 * kZone, MADV_DONTNEED);
  arena().allocated -= static_cast<std::int64_t>(found->second.bytes);
  arena().blocks.erase(found);
  return true;
}

std::int64_t allocated_bytes() { return arena().allocated; }

bool is_device_pointer(const void* pointer) {
  return std::less_equal<const void*>{}(arena().start, pointer) &&
         std::less<const void*>{}(pointer, arena().start + kArenaBytes);
}

bool is_device_range(const void* first, std::size_t bytes) {
  const auto after = arena().blocks.upper_bound(static_cast<const char*>(first));
  if (after == arena().blocks.begin() || !is_device_pointer(first)) return false;
  const auto& [data, block] = *std::prev(after);
  return static_cast<const char*>(first) + bytes <= data + block.usable;
}

std::span<const char> tensor_at(const void* address) {
  if (!is_device_range(address, 1)) return {};
  const auto& [data, block] = *std::prev(arena().blocks.upper_bound(static_cast<const char*>(address)));
  return {data, block.usable};
}

void check_guard_zones() {
  for (const auto& [data, block] : arena().blocks) {
    if (block.usable > 0) check_zones(data, block);  // A spare block is checked when it is next used.
  }
}

void guard_block(void* block, std::int64_t usable, std::int64_t /*bytes*/) {
  enqueue(nullptr, [data = static_cast<char*>(block), usable] {
    const auto found = arena().blocks.find(data);
    if (found == arena().blocks.end()) return report_fault("a graph uses memory that was freed");
    check_zones(data, found->second);
    prepare(data, found->second, static_cast<std::size_t>(usable));
  });
}

}  // namespace gradus::emulator
