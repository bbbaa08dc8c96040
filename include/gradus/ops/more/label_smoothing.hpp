#pragma once

// The cross-entropy against targets that give a share of their probability to all classes.

#include "gradus/ops/compare.hpp"
#include "gradus/ops/fused/cross_entropy.hpp"

namespace gradus {

/// (1 - smoothing)·cross_entropy + smoothing·mean(-ln softmax(logits)), for logits [..., classes] and targets
/// [...].
template <Floating T, Device D>
Tensor<Wide<T>, D> smoothed_cross_entropy(const Tensor<T, D>& logits, const Tensor<Index, D>& targets,
                                          double smoothing, CrossEntropyOptions options = {}) {
  require(smoothing >= 0 && smoothing <= 1, "smoothed_cross_entropy", "smoothing must be in [0, 1]; got {}",
          smoothing);
  if (smoothing == 0) return cross_entropy(logits, targets, options);  // A logit may then be -∞.
  const auto wide = cast<Wide<T>>(logits);
  const auto sharp = cross_entropy(wide, targets, {options.ignore_index, Reduce::kNone});
  const auto even = where(targets != options.ignore_index, -mean(log_softmax(wide), -1), 0);
  return detail::reduce_losses((1 - smoothing) * sharp + smoothing * even, targets, options);
}

}  // namespace gradus
