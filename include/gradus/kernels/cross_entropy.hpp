#pragma once

// The kernels of the cross-entropy loss.

#include "gradus/kernels/softmax.hpp"

namespace gradus::detail {

/// loss = -ln softmax(logits)[target], and its gradient weight·(softmax(logits) - one_hot(target)).
template <Floating T>
struct CrossEntropy {
  using Stored = T;
  using A = Wide<T>;
  const T* logits;  // [rows, stride], of which the first `classes` columns count
  const Index* targets;
  Index classes, stride, ignored;
  A* losses;     // Or null
  T* gradients;  // Or null. It may be `logits`.
  const A* weights;
  Index weight_stride;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const { run(logits + row * stride, row, team); }

  /// x is the row's logits, or a copy of them.
  GRADUS_HOST_DEVICE void run(const T* x, Index row, Team auto team) const {
    T* dx = gradients == nullptr ? nullptr : gradients + row * stride;
    const Index target = targets[row];
    if (target == ignored || target < 0 || target >= classes) {
      if (losses != nullptr && team.is_first()) losses[row] = 0;
      if (dx != nullptr) team.each(classes, [&](auto at) { at.store(dx, A(0)); });
      return;
    }
    const A target_logit = x[target];
    // A CPU keeps the exponentials in dx if that does not round them. Otherwise they are computed again.
    constexpr bool kKeepsExponentials = std::same_as<T, A> && !TeamOfThreads<decltype(team)>;
    A shift = 0, sum = 0;
    if constexpr (kKeepsExponentials) {
      shift = softmax_shift(team, x, classes);
      sum = team.sum(classes, [&](auto at) {
        const auto exponential = exp(at.load(x) - shift);
        if (dx != nullptr) at.store(dx, exponential);
        return exponential;
      });
    } else {
      const ExpSum<A> total = exp_sum(team, x, classes);
      shift = total.shift;
      sum = total.sum;
    }
    // Beside a confident target's 1, the sum rounds away the other terms, which are the loss and the gradient.
    const bool is_confident = target_logit == shift && sum < A(1.125) && !is_nan(sum);
    A others = 0;
    if (is_confident) {
      others = team.sum(classes, [&](auto at) {
        using R = decltype(at.column());
        const R exponential = kKeepsExponentials && dx != nullptr ? at.load(dx) : exp(at.load(x) - shift);
        return select(exponential < R(0.5), exponential, R(0));
      });
      sum = 1 + others;
    }
    if (losses != nullptr && team.is_first())
      losses[row] = is_confident ? log1p(others) : log(sum) - opaque(target_logit - shift);
    if (dx == nullptr) return;

    const A weight = weights[row * weight_stride], scale = weight / sum;
    team.sync();
    team.each(classes,
              [&](auto at) { at.store(dx, (kKeepsExponentials ? at.load(dx) : exp(at.load(x) - shift)) * scale); });
    team.sync();
    if (team.is_first()) dx[target] = (is_confident ? -others / sum : exp(target_logit - shift) / sum - 1) * weight;
  }
};

/// The number of targets that are not ignored.
template <std::floating_point A>
struct CountTargets {
  static constexpr Index kPiece = 2048;
  const Index* targets;
  A* counts;  // [pieces]
  Index size, ignored;

  GRADUS_HOST_DEVICE void operator()(Index piece, Team auto team) const {
    const Index* first = targets + piece * kPiece;
    const A count = team.sum(smaller(kPiece, size - piece * kPiece), [&](auto at) {
      return at.generate([&](Index i) { return first[i] == ignored ? A(0) : A(1); });
    });
    if (team.is_first()) counts[piece] = count;
  }
};

/// x *= *factor, where zeros, such as an ignored row's, stay zeros. A loss's own gradient is usually 1, and then x
/// is not even read.
template <Floating T>
struct ScaleUnlessOne {
  using Stored = T;
  T* x;
  const Wide<T>* factor;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto scale = *factor;
    if (scale == 1 && !is_nan(scale)) return;
    team.each(width, [&](auto at) {
      using R = decltype(at.column());
      const R value = at.load(x + row * width);
      at.store(x + row * width, select(value == R(0), value, value * scale));
    });
  }
};

}  // namespace gradus::detail
