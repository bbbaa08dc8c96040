#pragma once

// Keeps version counters correct when a captured graph is replayed.

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "gradus/core/storage.hpp"

namespace gradus::detail {

/// The storage that a captured step writes, or whose bf16 copy it reads. A replay skips the host code that bumps
/// versions and refreshes bf16 copies, so Replay does that from these lists.
class TouchedStorage {
 public:
  /// Within its scope, this thread's `note_*` calls add to `list`.
  class Watch {
   public:
    explicit Watch(TouchedStorage& list) : previous_(std::exchange(current(), &list)) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() {
      const auto is_expired = [](const auto& storage) { return storage.expired(); };
      std::erase_if(std::exchange(current(), previous_)->written_, is_expired);
    }

   private:
    TouchedStorage* previous_;
  };

  static void note_write(const std::shared_ptr<Storage>& storage) {
    if (current() != nullptr) current()->written_.insert(storage);
  }

  static void note_bf16_read(const std::shared_ptr<Storage>& storage) {
    if (current() != nullptr) current()->read_as_bf16_.insert(storage);
  }

  /// An up-to-date bf16 copy stays up to date, since the optimiser writes both.
  void bump_versions() const {
    for (const auto& weak : written_) {
      const auto storage = weak.lock();
      if (storage && storage->bf16_version == storage->version++) ++storage->bf16_version;
    }
  }

  /// Whether weights were modified outside the captured step.
  bool has_stale_bf16_copy() const {
    return std::any_of(read_as_bf16_.begin(), read_as_bf16_.end(), [](const auto& weak) {
      const auto storage = weak.lock();
      return storage && storage->bf16_version != storage->version;
    });
  }

 private:
  static TouchedStorage*& current() {
    thread_local TouchedStorage* list = nullptr;
    return list;
  }

  std::set<std::weak_ptr<Storage>, std::owner_less<>> written_, read_as_bf16_;
};

}  // namespace gradus::detail
