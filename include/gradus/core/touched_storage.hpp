#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "gradus/core/storage.hpp"

namespace gradus::detail {

/// The storage whose versions a recorded step depends on. A replay skips the host code that counts writes and
/// refreshes bf16 copies, so it has to do that bookkeeping from this list.
class TouchedStorage {
 public:
  /// Collects this thread's notes while it lives.
  class Watch {
   public:
    explicit Watch(TouchedStorage& list) : before_(std::exchange(current(), &list)) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() {
      const auto has_died = [](const auto& storage) { return storage.expired(); };
      std::erase_if(std::exchange(current(), before_)->written_, has_died);
    }

   private:
    TouchedStorage* before_;
  };

  static void note_write(const std::shared_ptr<Storage>& storage) {
    if (current() != nullptr) current()->written_.insert(storage);
  }

  static void note_shadow_read(const std::shared_ptr<Storage>& storage) {
    if (current() != nullptr) current()->shadowed_.insert(storage);
  }

  /// A bf16 copy that was current stays so: the step's optimiser writes both.
  void count_writes() const {
    for (const auto& weak : written_) {
      const auto storage = weak.lock();
      if (storage && storage->shadow_version == storage->version++) ++storage->shadow_version;
    }
  }

  /// Whether weights have changed behind the step's back.
  bool has_stale_shadow() const {
    return std::any_of(shadowed_.begin(), shadowed_.end(), [](const auto& weak) {
      const auto storage = weak.lock();
      return storage && storage->shadow_version != storage->version;
    });
  }

 private:
  static TouchedStorage*& current() {
    thread_local TouchedStorage* list = nullptr;
    return list;
  }

  std::set<std::weak_ptr<Storage>, std::owner_less<>> written_, shadowed_;
};

}  // namespace gradus::detail
