#pragma once

// Counts the bytes that each kernel moves to and from DRAM, and the FLOPs of cuBLAS and cuDNN, at full size.
// The blocks of a grid do equal work, so a few of them are run and their count is scaled by the size of the grid.

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <regex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "emulator/machine.hpp"

namespace gradus::emulator {

struct Launch {
  std::string name;
  double flops, bytes;
};

/// The name of a kernel's first argument, without namespaces.
inline std::string kernel_name(const std::type_info& signature) {
  const std::unique_ptr<char, void (*)(void*)> full(
      abi::__cxa_demangle(signature.name(), nullptr, nullptr, nullptr), std::free);
  static const std::regex kNoise(
      R"(^void \(\*\)\(|, std::integer_sequence<[^>]*> ?|\w+::| const|(, long|, int)*\)$)");
  return std::regex_replace(full.get(), kNoise, "");
}

class TrafficCounter final : public Observer {
 public:
  unsigned sampled_blocks = 1;
  std::string idle_kernel;  ///< A kernel with this in its name counts as a launch, and does not run.
  std::vector<Launch> launches;

  void run_grid(const std::type_info& signature, unsigned blocks,
                const std::function<void(unsigned)>& run_block) override {
    const std::string name = kernel_name(signature);
    if (!idle_kernel.empty() && name.find(idle_kernel) != std::string::npos)
      return launches.push_back({name, 0, 0});
    const auto sample = [&](unsigned block, double weight) {
      cache_.clear();
      weight_ = weight;
      run_block(block);
      for (auto& [start, tensor] : tensors_) tensor.blocks += std::exchange(tensor.is_touched, false) ? 1 : 0;
    };
    tensors_.clear();
    const unsigned whole = blocks - 1, samples = std::min(whole, sampled_blocks);
    for (std::uint64_t i = 0; i < samples; ++i)
      sample(static_cast<unsigned>(i * whole / samples), static_cast<double>(whole) / samples);
    sample(whole, 1);  // The last block may be partly idle.

    double bytes = 0;
    for (const auto& [start, tensor] : tensors_) {
      const bool is_shared = tensor.size <= kSharedCacheBytes && tensor.blocks >= samples;
      for (const double moved : {tensor.read, tensor.written})
        bytes += is_shared ? std::min(moved, tensor.size) : moved;
    }
    launches.push_back({name, 0, bytes});
  }

  void on_access(const void* address, std::size_t /*bytes*/, bool is_store) override {
    const auto [entry, is_new] = cache_.try_emplace(reinterpret_cast<std::uintptr_t>(address) / kSectorBytes);
    Sector& sector = entry->second;
    const bool misses = is_new || clock_ - sector.entered_at > kBlockCacheBytes;
    if (misses) sector = {clock_ += kSectorBytes, false};
    if (is_store ? std::exchange(sector.is_dirty, true) : !misses) return;
    const std::span<const char> memory = tensor_at(address);
    if (memory.empty()) return report_fault("an access outside any tensor");
    TensorTraffic& tensor = tensors_[memory.data()];
    tensor.is_touched = true;
    tensor.size = static_cast<double>(memory.size());
    (is_store ? tensor.written : tensor.read) += weight_ * kSectorBytes;
  }

  void on_library_call(const char* name, double flops, double bytes) override {
    launches.push_back({name, flops, bytes});
  }

 private:
  // The caches that are assumed. A block finds the last 64 kB that it touched, which is about its share of an
  // H100's L1 and L2. A tensor that all blocks use is moved once, if it fills at most a third of the L2. Nothing
  // stays cached from one kernel to the next.
  static constexpr std::int64_t kSectorBytes = 32, kBlockCacheBytes = 64 << 10;
  static constexpr double kSharedCacheBytes = 16 << 20;

  struct Sector {
    std::int64_t entered_at = 0;
    bool is_dirty = false;
  };
  struct TensorTraffic {
    double size = 0, read = 0, written = 0;
    unsigned blocks = 0;      // How many have touched it
    bool is_touched = false;  // By the running block
  };

  double weight_ = 0;       // How many blocks the running one stands for
  std::int64_t clock_ = 0;  // Bytes that have entered the cache
  std::unordered_map<std::uintptr_t, Sector> cache_;
  std::map<const char*, TensorTraffic> tensors_;
};

}  // namespace gradus::emulator
