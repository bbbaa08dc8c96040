#pragma once

#include <memory>
#include <vector>

#include "gradus/core/region.hpp"

namespace gradus::detail {

/// When a gradient has to flow, `h += y` gives h new memory, and h's aliases miss a write that they would see under
/// NoGrad. Each block of memory lists the writes that it has missed, so that reading there is an error.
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

  /// A write here is missed in turn by the memory that has the newer values.
  void outdate_successors(const Region& region) {
    for (const Write& write : writes_) {
      if (overlap(write.region, region)) write.source->is_overwritten = true;
    }
  }

  /// A write that replaces all that was missed, as when a buffer is filled again, makes this memory current.
  void overwrite(const Region& region) {
    require_current(region, source_ == nullptr);  // A successor would outdate itself.
    outdate_successors(region);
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
