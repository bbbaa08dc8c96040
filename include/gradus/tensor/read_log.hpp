#pragma once

// Logs the outside tensors that a recomputed function reads or writes.

#include <functional>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gradus/core/storage.hpp"

namespace gradus::detail {

/// The outside tensors and RNG counters that one run of a recomputed function used.
struct Reads {
  struct Read {
    std::weak_ptr<Storage> storage;
    Shape shape;
    Index version;  // At the first read; until then, after the latest write
    bool was_read = false, is_counter = false;
  };

  struct Counter {
    const void* address;
    /// Rewinds the counter to the start of the run, and returns a function that undoes that.
    std::function<std::function<void()>()> rewind;
  };

  Index start = 0, end = 0;  // On the recompute clock
  std::unordered_map<const Storage*, Read> tensors;
  std::vector<Counter> counters;

  bool was_created_during(Index created_at) const { return created_at >= start && created_at < end; }
};

/// Fills a Reads from this thread's ops within its scope. Logs may nest.
class ReadLog {
 public:
  explicit ReadLog(Reads& reads) : reads_(reads), outer_(std::exchange(current(), this)) {
    reads_.start = ++recompute_clock;
  }
  ReadLog(const ReadLog&) = delete;
  ReadLog& operator=(const ReadLog&) = delete;
  ~ReadLog() {
    reads_.end = ++recompute_clock;
    current() = outer_;
  }

  static bool is_open() { return current() != nullptr; }

  /// Calls `visit(reads)` for each open log whose function did not make this storage.
  template <std::invocable<Reads&> Visit>
  static void for_each_outside(const Storage& storage, Visit visit) {
    for (ReadLog* log = current(); log != nullptr && storage.created_at < log->reads_.start; log = log->outer_)
      visit(log->reads_);
  }

  [[gnu::noinline]] static void note(const std::shared_ptr<Storage>& storage, const Shape& shape, bool is_write) {
    for_each_outside(*storage, [&](Reads& reads) {
      auto& entry = reads.tensors.try_emplace(storage.get(), Reads::Read{storage, shape, 0}).first->second;
      if (!entry.was_read) entry.version = storage->version + (is_write ? 1 : 0);
      entry.was_read = entry.was_read || !is_write;
    });
  }

 private:
  static ReadLog*& current() {
    thread_local ReadLog* log = nullptr;
    return log;
  }

  Reads& reads_;
  ReadLog* outer_;
};

}  // namespace gradus::detail
