#pragma once

// The cross-entropy loss of logits and class indices or probabilities.

#include "gradus/kernels/cross_entropy.hpp"
#include "gradus/ops/fused/softmax.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/loss.hpp"
#include "gradus/ops/where.hpp"

namespace gradus {

struct CrossEntropyOptions {
  Index ignore_index = -100;  ///< Such a target adds no loss, and does not count in the mean.
  Reduce reduce = Reduce::kMean;
};

namespace detail {

template <Device D>
struct CrossEntropyForm {
  Tensor<Index, D> targets;
  CrossEntropyOptions options;
};

/// The targets, contiguous and checked against rows of `classes` scores.
template <Device D>
Tensor<Index, D> checked_targets(const char* op, const Shape& rows, Index classes, const Tensor<Index, D>& targets,
                                 Index ignored) {
  require(rows.rank() >= 1 && rows.without(-1) == targets.shape(), op,
          "the targets must have the input's shape without its last axis; got {} for {}", targets.shape(), rows);
  return checked_indices(targets, {op, classes, ignored});
}

/// Counted on the device, so that the host never waits for it.
template <std::floating_point A, Device D>
Tensor<A, D> count_targets(const Tensor<Index, D>& targets, Index ignored) {
  using Kernel = CountTargets<A>;
  const auto counts = Tensor<A, D>::empty({ceil_div(targets.numel(), Kernel::kPiece)});
  D::template rows<A>(counts.numel(), Kernel::kPiece,
                      Kernel{targets.data(), counts.mutable_data(), targets.numel(), ignored});
  return sum(counts);
}

template <std::floating_point A, Device D>
Tensor<A, D> reduce_losses(const Tensor<A, D>& losses, const Tensor<Index, D>& targets,
                           CrossEntropyOptions options) {
  if (options.reduce == Reduce::kNone) return losses;
  return options.reduce == Reduce::kSum ? sum(losses)
                                        : sum(losses) / count_targets<A>(dense(targets), options.ignore_index);
}

}  // namespace detail

/// -ln softmax(logits)[target], for logits [..., classes] and targets [...]. The loss has the wide type.
template <Floating T, Device D>
Tensor<Wide<T>, D> cross_entropy(const Tensor<T, D>& logits, const Tensor<Index, D>& targets,
                                 CrossEntropyOptions options = {}) {
  using namespace detail;
  const Index rows = row_count("cross_entropy", logits.shape()), classes = logits.size(-1),
              ignored = options.ignore_index;
  const auto labels = checked_targets("cross_entropy", logits.shape(), classes, targets, ignored);
  if (is_unfused()) return forward_through<Wide<T>>(CrossEntropyForm<D>{labels, options}, logits);
  const auto x = dense(logits);
  auto losses = Tensor<Wide<T>, D>::empty(targets.shape());
  D::template rows<Wide<T>>(rows, classes,
                            CrossEntropy<T>{x.data(), labels.data(), classes, classes, ignored,
                                            losses.mutable_data(), nullptr, nullptr, 0});

  losses = record(
      "cross_entropy", std::move(losses), inputs(logits),
      differentiable([=, x = Saved(x), labels = Saved(labels)](const auto& dy, auto dlogits) {
        if (creates_graph())
          return backward_through(CrossEntropyForm<D>{*labels, {ignored, Reduce::kNone}}, dy, Operand{dlogits, *x});
        auto dx = Tensor<T, D>::empty(x->shape());
        D::template rows<Wide<T>>(rows, classes,
                                  CrossEntropy<T>{x->data(), labels->data(), classes, classes, ignored, nullptr,
                                                  dx.mutable_data(), dense(dy).data(), 1});
        dlogits += std::move(dx);
      }));
  return reduce_losses(losses, labels, options);
}

/// -Σ targets·ln softmax(logits), for class probabilities shaped like the logits. They may need a gradient too.
template <Floating T, Device D>
Tensor<Wide<T>, D> cross_entropy(const Tensor<T, D>& logits, const Tensor<T, D>& targets,
                                 CrossEntropyOptions options = {}) {
  require(logits.rank() >= 1 && logits.shape() == targets.shape(), "cross_entropy",
          "class probabilities must have the logits' shape; got {} for {}", targets.shape(), logits.shape());
  require(options.ignore_index < 0, "cross_entropy", "ignore_index needs class indices; got probabilities");
  const auto losses = -sum(cast<Wide<T>>(targets) * log_softmax(cast<Wide<T>>(logits)), -1);
  return detail::reduced(losses, options.reduce);
}

namespace composed {

template <Floating T, Device D>
Tensor<Wide<T>, D> cross_entropy(const Tensor<T, D>& logits, const Tensor<Index, D>& targets,
                                 CrossEntropyOptions options = {}) {
  const auto counts = targets != options.ignore_index;
  const auto log_probabilities =
      gather(log_softmax(cast<Wide<T>>(logits)), -1, where(counts, targets, 0).unsqueeze(-1)).squeeze(-1);
  return detail::reduce_losses(where(counts, -log_probabilities, 0), targets, options);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const CrossEntropyForm<D>& form, const std::vector<Tensor<A, D>>& x) {
  return composed::cross_entropy(x[0], form.targets, form.options);
}

}  // namespace detail
}  // namespace gradus
