#pragma once

// Detects reads from an alias that an out-of-place `+=` has left stale.

#include <memory>
#include <vector>

#include "gradus/core/region.hpp"

namespace gradus::detail {

/// When autograd is recording, `h += y` gives h new storage, so h's aliases miss a write that they would see under
/// NoGrad. Each storage lists the writes that it missed, and reading those regions is an error.
class MissedWrites {
 public:
  /// `op` has put the new values of `region` into the memory that `successor` belongs to.
  void add(const char* op, const Region& region, MissedWrites& successor) {
    successor.source_ = source_ ? source_ : std::make_shared<Source>(Source{op});
    writes_.push_back({op, region, successor.source_});
  }

  void require_current(const Region& region, bool overwrites = false) const {
    if (source_ && source_->is_overwritten) {
      fail(source_->op,
           "a tensor of shape {} is out of date: it left the memory of an alias so that a gradient could flow, and "
           "that alias was written later; {}",
           region.shape, kAdvice);
    }
    for (const Write& write : writes_) {
      if (!overlap(write.region, region) || (overwrites && covers(region, write.region))) continue;
      fail(write.op,
           "a tensor of shape {} is out of date: an alias of shape {} was changed while a gradient had to flow, "
           "which cannot be done in place; {}",
           region.shape, write.region.shape, kAdvice);
    }
  }

  /// A write to the old storage makes the new storage stale.
  void invalidate_successors(const Region& region) {
    for (const Write& write : writes_) {
      if (overlap(write.region, region)) write.source->is_overwritten = true;
    }
  }

  /// Overwriting a whole stale region, as when a buffer is refilled, makes it valid again.
  void overwrite(const Region& region) {
    require_current(region, source_ == nullptr);  // A successor would invalidate itself.
    invalidate_successors(region);
    std::erase_if(writes_, [&](const Write& write) { return covers(region, write.region); });
  }

 private:
  static constexpr const char* kAdvice =
      "write h = h + y in place of h += y to leave aliases as they are, or build the whole with cat or where";

  /// The memory that a chain of such writes started from.
  struct Source {
    const char* op;
    bool is_overwritten = false;
  };

  struct Write {
    const char* op;
    Region region;
    std::shared_ptr<Source> source;
  };

  std::vector<Write> writes_;
  std::shared_ptr<Source> source_;
};

}  // namespace gradus::detail
