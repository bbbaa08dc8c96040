#pragma once

// The optimisers' kernels. One pass clips, updates, and writes the bf16 copy of the weights.

#include "gradus/kernels/squares.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// All that changes from step to step. It lives on the device, so a replayed step reads the current values.
struct StepControl {
  double lr_factor;
  double gradient_scale;  // From clipping
  double is_finite;       // 0 makes the step change nothing
};

/// A parameter and its optimiser state, as rows of `width` of which the last may be shorter.
template <std::floating_point P>
struct UpdateEntry {
  P* weights;
  bf16* bf16_copy;  // Or null
  const P* gradient;
  P *first, *second;  // Moments, or null
  Index* steps;
  const P *active_rows, *active_columns;  // Or null
  Index size, width;
  bool is_sparse;
};

/// One row of an entry.
template <std::floating_point P>
struct UpdateRow {
  UpdateEntry<P> entry;
  Index index, offset, columns;

  GRADUS_HOST_DEVICE auto is_live(auto at) const {
    using R = decltype(at.column());
    const R row_flag = entry.active_rows == nullptr ? P(1) : entry.active_rows[index];
    return (entry.active_columns == nullptr ? row_flag : at.load(entry.active_columns)) != R(0);
  }

  /// weights = weights·keep - step, where they are live.
  template <Real R>
  GRADUS_HOST_DEVICE void apply_step(auto at, P keep, R step) const {
    const R before = at.load(entry.weights + offset), after = select(is_live(at), before * keep - step, before);
    at.store(entry.weights + offset, after);
    if constexpr (std::same_as<P, float>) {
      if (entry.bf16_copy != nullptr) at.store(entry.bf16_copy + offset, after);
    }
  }
};

/// Several parameters as one list of rows, small enough to pass to a kernel by value.
template <std::floating_point P>
struct UpdateBatch {
  static constexpr int kCapacity = 32;
  UpdateEntry<P> entries[kCapacity];
  Index first_rows[kCapacity + 1];
  int count;

  GRADUS_HOST_DEVICE Index rows() const { return first_rows[count]; }

  GRADUS_HOST_DEVICE UpdateRow<P> row(Index row) const {
    int found = 0;
    for (int span = kCapacity / 2; span > 0; span /= 2) {
      if (found + span < count && first_rows[found + span] <= row) found += span;
    }
    const UpdateEntry<P>& entry = entries[found];
    const Index index = row - first_rows[found];
    return {entry, index, index * entry.width, smaller(entry.width, entry.size - index * entry.width)};
  }
};

/// The host must not wait to learn whether the squares were in range. So a second, rescaled pass always follows the
/// first, and reads no gradient if they were.
template <std::floating_point P>
struct GradientSquares {
  UpdateBatch<P> batch;
  P* sums;               // One for each row
  const P* first_total;  // Null in the first pass

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    const P scale = first_total == nullptr ? 1 : Rescaling<P>{}(*first_total);
    P sum = 0;
    if (first_total == nullptr || scale != 1 || is_nan(*first_total)) {
      const UpdateRow<P> row = batch.row(index);
      const P* gradient = row.entry.gradient + row.offset;
      sum = team.sum(row.columns, [&](auto at) { return scaled_square(at.load(gradient), scale); });
    }
    if (team.is_first()) sums[index] = sum;
  }
};

/// The norm, from the totals of both passes.
template <std::floating_point P>
struct RootOfSquares {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R first_total, R second_total) const {
    const R scale = Rescaling<P>{}(first_total);
    return opaque(sqrt(select(scale == R(1), first_total, second_total))) / scale;
  }
};

/// Decides from the gradient's norm and the loss whether the step happens, and how much it is clipped.
template <std::floating_point P>
struct PlanStep {
  StepControl* control;
  const P* norm;
  const P* loss;  // Or null
  double max_norm;

  GRADUS_HOST_DEVICE void operator()(Index /*only*/) const {
    const double scale = max_norm / (*norm + 1e-6);
    control->gradient_scale = scale < 1 ? scale : 1;
    control->is_finite = is_finite(*norm) && (loss == nullptr || is_finite(*loss)) ? 1 : 0;
  }
};

template <std::floating_point P>
struct CountStep {
  UpdateBatch<P> batch;
  const StepControl* control;

  GRADUS_HOST_DEVICE void operator()(Index entry) const {
    *batch.entries[entry].steps += control->is_finite != 0 ? 1 : 0;
  }
};

/// m = β₁·m + (1 - β₁)·g,  v = β₂·v + (1 - β₂)·g²,  w = (1 - lr·decay)·w - lr·m̂ / (√v̂ + eps)
template <std::floating_point P>
struct AdamWUpdate {
  /// A larger gradient counts as this one. Its square would make v infinite, and the weight would never move again.
  static constexpr P kLimit = P(std::same_as<P, float> ? 0x1p63 : 0x1p511);

  UpdateBatch<P> batch;
  const StepControl* control;
  double lr, decay;
  P eps, one_minus_beta1, one_minus_beta2, log_beta1, log_beta2;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (control->is_finite == 0) return;
    const UpdateRow<P> row = batch.row(index);
    const auto magnitude = [&](auto at) { return abs(at.load(row.entry.gradient + row.offset)); };
    if (row.entry.is_sparse && team.max(row.columns, magnitude) == 0) return;
    const double rate = lr * control->lr_factor;
    const auto steps = static_cast<P>(*row.entry.steps), clip = static_cast<P>(control->gradient_scale),
               keep = static_cast<P>(1 - rate * decay);
    const P step_size = static_cast<P>(rate) / -expm1(steps * log_beta1),
            bias_correction = 1 / sqrt(-expm1(steps * log_beta2));
    P* const first = row.entry.first == nullptr ? nullptr : row.entry.first + row.offset;
    P* const second = row.entry.second + row.offset;
    team.each(row.columns, [&](auto at) {
      using R = decltype(at.column());
      const R clipped = at.load(row.entry.gradient + row.offset) * clip, limit = P(kLimit);
      const R g = select(clipped > limit, limit, select(clipped < -limit, -limit, clipped));
      const R old_m = first == nullptr ? g : at.load(first), old_v = at.load(second);
      const R m = old_m + (g - old_m) * one_minus_beta1, v = old_v + (g * g - old_v) * one_minus_beta2;
      if (first != nullptr) at.store(first, select(row.is_live(at), m, R(0)));
      at.store(second, select(row.is_live(at), v, old_v));
      row.apply_step(at, keep, m * step_size / (sqrt(v) * bias_correction + eps));
    });
  }
};

/// g += decay·w,  m = momentum·m + g,  w -= lr·m, or with Nesterov w -= lr·(g + momentum·m)
template <std::floating_point P>
struct SgdUpdate {
  UpdateBatch<P> batch;
  const StepControl* control;
  double lr;
  P decay, momentum;
  bool nesterov;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (control->is_finite == 0) return;
    const UpdateRow<P> row = batch.row(index);
    const auto rate = static_cast<P>(lr * control->lr_factor), clip = static_cast<P>(control->gradient_scale);
    team.each(row.columns, [&](auto at) {
      using R = decltype(at.column());
      R direction =
          at.load(row.entry.gradient + row.offset) * clip + at.load(row.entry.weights + row.offset) * decay;
      if (row.entry.first != nullptr) {
        const R m = at.load(row.entry.first + row.offset) * momentum + direction;
        at.store(row.entry.first + row.offset, select(row.is_live(at), m, R(0)));
        direction = nesterov ? direction + m * momentum : m;
      }
      row.apply_step(at, P(1), direction * rate);
    });
  }
};

/// Muon's first half: m = momentum·m + (1 - momentum)·g, and the direction to orthogonalise with its rows' squares.
/// The entries have one shape, and their directions lie one after another.
template <std::floating_point P, Floating X>
struct MuonDirection {
  UpdateBatch<P> batch;
  const StepControl* control;
  X* directions;
  P* squares;
  P momentum;
  bool nesterov;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    const UpdateRow<P> row = batch.row(index);
    const auto clip = static_cast<P>(control->gradient_scale);
    const bool applies = control->is_finite != 0;
    P* const first = row.entry.first + row.offset;
    const P sum = team.sum(row.columns, [&](auto at) {
      using R = decltype(at.column());
      const R g = select(row.is_live(at), at.load(row.entry.gradient + row.offset) * clip, R(0));
      const R m = select(row.is_live(at), g + (at.load(first) - g) * momentum, R(0));
      const R direction = nesterov ? g + (m - g) * momentum : m;
      if (applies) at.store(first, m);
      at.store(directions + index * row.columns, direction);
      return direction * direction;
    });
    if (team.is_first()) squares[index] = sum;
  }
};

/// Scales down each direction whose squares overflowed, and sums its rows' squares again.
template <std::floating_point P, Floating X>
struct ShrinkHugeDirections {
  X* directions;
  P* squares;       // One for each row
  const P* totals;  // One for each direction
  Index rows, columns;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (is_finite(totals[index / rows])) return;
    X* const direction = directions + index * columns;
    const P sum = team.sum(columns, [&](auto at) {
      const auto shrunk = opaque(at.load(direction) * P(SquaresRange<P>::kDown));
      at.store(direction, shrunk);
      return shrunk * shrunk;
    });
    if (team.is_first()) squares[index] = sum;
  }
};

/// v = β₂·v + (1 - β₂)·squares for each neuron of one direction. The squares become factors in proportion to
/// 1 / √v, which leave the direction's norm as it is.
template <std::floating_point P>
struct NeuronFactors {
  UpdateBatch<P> batch;
  const StepControl* control;
  P* squares;  // [directions, neurons]
  Index neurons;
  P beta2;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (control->is_finite == 0) return;
    constexpr P kTiny = P(1e-12);
    P *const own = squares + index * neurons, *const second = batch.entries[index].second;
    team.each(neurons, [&](auto at) { at.store(second, at.load(second) * beta2 + at.load(own) * (1 - beta2)); });
    const P before = team.sum(neurons, [&](auto at) { return at.load(own); });
    const P after = team.sum(neurons, [&](auto at) { return at.load(own) / (at.load(second) + kTiny); });
    const P ratio = before / (after + kTiny);
    team.each(neurons, [&](auto at) { at.store(own, sqrt(ratio / (at.load(second) + kTiny))); });
  }
};

/// Muon's second half: w = (1 - lr·decay)·w - lr·gain·factor·direction
template <std::floating_point P, Floating X>
struct MuonUpdate {
  UpdateBatch<P> batch;
  const StepControl* control;
  const X* directions;
  double lr, decay, gain;
  const P* factors;  // For each row of each direction, or each column; or null
  bool has_column_factors;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (control->is_finite == 0) return;
    const UpdateRow<P> row = batch.row(index);
    const double rate = lr * control->lr_factor;
    const P* const of_columns = factors != nullptr && has_column_factors
                                    ? factors + index / (row.entry.size / row.columns) * row.columns
                                    : nullptr;
    const P of_row = factors != nullptr && !has_column_factors ? factors[index] : 1;
    const auto keep = static_cast<P>(1 - rate * decay), step_size = static_cast<P>(rate * gain) * of_row;
    team.each(row.columns, [&](auto at) {
      const auto step = at.load(directions + index * row.columns) * step_size;
      row.apply_step(at, keep, of_columns != nullptr ? step * at.load(of_columns) : step);
    });
  }
};

}  // namespace gradus::detail
