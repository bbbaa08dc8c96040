#pragma once

// The CPU and memory limits of this process, and aligned allocation. Every Linux-only call is in this file.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include "gradus/core/config.hpp"

namespace gradus::detail {

inline std::string read_system_file(const std::string& path) {
  std::array<char, 4096> text{};
  std::FILE* file = std::fopen(path.c_str(), "r");
  if (file == nullptr) return {};
  const std::size_t size = std::fread(text.data(), 1, text.size(), file);
  static_cast<void>(std::fclose(file));
  return {text.data(), size};
}

/// The limits that Linux control groups, version 1 or 2, put on this process. Infinite where there are none.
class ControlGroups {
 public:
  explicit ControlGroups(std::string mount = "/sys/fs/cgroup", const std::string& membership = "/proc/self/cgroup")
      : mount_(std::move(mount)), membership_(read_system_file(membership)) {}

  [[gnu::cold]] double cpus() const {
    const Limit version2 = [](const std::string& folder) {
      const std::string quota_and_period = read_limit(folder, "/cpu.max");
      return ratio(number(quota_and_period), number(quota_and_period.substr(quota_and_period.find(' ') + 1)));
    };
    const Limit version1 = [](const std::string& folder) {
      return ratio(number(read_limit(folder, "/cpu.cfs_quota_us")),
                   number(read_limit(folder, "/cpu.cfs_period_us")));
    };
    return std::min({smallest_limit("", "0::", version2), smallest_limit("/cpu", ":cpu,cpuacct:", version1),
                     smallest_limit("/cpu", ":cpu:", version1)});
  }

  [[gnu::cold]] double memory_bytes() const {
    const Limit version2 = [](const std::string& folder) { return number(read_limit(folder, "/memory.max")); };
    const Limit version1 = [](const std::string& folder) {
      return number(read_limit(folder, "/memory.limit_in_bytes"));
    };
    return std::min(smallest_limit("", "0::", version2), smallest_limit("/memory", ":memory:", version1));
  }

 private:
  using Limit = double (*)(const std::string& folder);
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  [[gnu::cold, gnu::noinline]] static std::string read_limit(std::string folder, const char* file) {
    return read_system_file(folder.append(file));
  }

  /// "max", -1 and a missing file all mean no limit.
  static double number(const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value > 0 ? value : kNoLimit;
  }
  static double ratio(double quota, double period) { return period == kNoLimit ? kNoLimit : quota / period; }

  /// A group inherits its ancestors' limits, so walk from this process's group up to the root.
  [[gnu::cold, gnu::noinline]] double smallest_limit(const char* controller, std::string_view tag,
                                                     Limit limit) const {
    std::string group;
    if (const std::size_t found = membership_.find(tag); found != std::string::npos) {
      const std::size_t start = found + tag.size();
      group = membership_.substr(start, membership_.find('\n', start) - start);
    }
    double result = limit(mount_ + controller);
    for (; group.starts_with('/'); group.erase(group.rfind('/'))) {
      result = std::min(result, limit(mount_ + controller + group));
    }
    return result;
  }

  std::string mount_;
  std::string membership_;
};

inline int usable_cpus(const ControlGroups& groups = ControlGroups{}) {
  auto cpus = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::min(cpus, std::ceil(groups.cpus()))));
}

inline Index usable_memory_bytes(const ControlGroups& groups = ControlGroups{}) {
  const double physical = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return static_cast<Index>(std::min(physical, groups.memory_bytes()));
}

inline Index peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

/// The running program's file; empty where the system has no /proc.
inline std::string own_executable() {
  std::array<char, 4096> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

/// Calls these around every later `fork`. Any may be null.
inline void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

inline constexpr Index kHugePage = Index{2} << 20;

/// Memory aligned to a cache line, or null. Large blocks ask for huge pages, which spare page faults and the TLB.
inline void* allocate_aligned(Index bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, bytes >= kHugePage ? kHugePage : 64, static_cast<std::size_t>(bytes)) != 0)
    return nullptr;
#ifdef __linux__
  if (bytes >= kHugePage) madvise(block, static_cast<std::size_t>(bytes / kHugePage * kHugePage), MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace gradus::detail
