#pragma once

// Holds the batch of the current update. A GPU replays the update as a graph, so new batches are copied into the
// same tensors.

#include <functional>

#include "gradus/train/recipe.hpp"

namespace gradus::detail {

template <class Batch>
class BatchFeed {
 public:
  using Source = std::function<Batch(Index first, Index count)>;

  BatchFeed(Source examples, const train::Recipe& recipe, Index rank, Index passes)
      : source(std::move(examples)),
        in_step_(recipe.sequences_in_step()),
        count_(passes * recipe.batch),
        offset_(rank * count_),
        passes_(passes) {
    const Batch first = source(offset_, count_);
    batch_ = {first.inputs.detach().clone(), first.targets.detach().clone()};  // It may be a view of a data set.
  }

  /// This process's examples for the update that follows `step` earlier ones.
  void load(Index step) {
    if (step == loaded_step_) return;
    const Batch next = source(step * in_step_ + offset_, count_);
    require(next.inputs.shape() == batch_.inputs.shape() && next.targets.shape() == batch_.targets.shape(), "train",
            "every batch must have the same shapes; got {} and {} after {} and {}", next.inputs.shape(),
            next.targets.shape(), batch_.inputs.shape(), batch_.targets.shape());
    batch_.copy_(next);
    loaded_step_ = step;
  }

  Batch part(Index pass) const { return batch_.part(pass, passes_); }

  const Source source;

 private:
  Index in_step_, count_, offset_, passes_;
  Batch batch_;
  Index loaded_step_ = 0;
};

}  // namespace gradus::detail
