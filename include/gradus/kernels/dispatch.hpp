#pragma once

// A stable counting sort of the tokens' choices by branch. Each choice gets a slot, and each branch whole tiles of
// slots.

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

struct ChoiceSort {
  static constexpr Index kPiece = 256;
  const Index* chosen;  // [choices]: the branch of each
  Index choices, branches, active, tile;
  Index* before;  // [pieces, branches]: first a piece's own count, and then that of the pieces before it
  Index* sizes;   // [branches]
  Index* starts;  // [branches + 1]
  Index* slots;   // [choices]
  Index *choice_in, *token_in;  // [slots]. Those that no choice takes stay as they are.

  GRADUS_HOST_DEVICE Index pieces() const { return ceil_div(choices, kPiece); }

  template <class Action>
  GRADUS_HOST_DEVICE void for_each_choice(Index task, Action action) const {
    const Index first = task / branches * kPiece;
    for (Index choice = first; choice < smaller(first + kPiece, choices); ++choice) {
      if (chosen[choice] == task % branches) action(choice);
    }
  }
};

struct CountChoices : ChoiceSort {
  GRADUS_HOST_DEVICE void operator()(Index task) const {
    Index count = 0;
    for_each_choice(task, [&](Index /*choice*/) { ++count; });
    before[task] = count;
  }
};

struct AddUpPieces : ChoiceSort {
  GRADUS_HOST_DEVICE void operator()(Index branch) const {
    Index total = 0;
    for (Index at = branch; at < pieces() * branches; at += branches) {
      const Index count = before[at];
      before[at] = total;
      total += count;
    }
    sizes[branch] = total;
  }
};

struct AddUpBranches : ChoiceSort {
  GRADUS_HOST_DEVICE void operator()(Index /*only*/) const {
    starts[0] = 0;
    for (Index branch = 0; branch < branches; ++branch)
      starts[branch + 1] = starts[branch] + round_up(sizes[branch], tile);
  }
};

struct PlaceChoices : ChoiceSort {
  GRADUS_HOST_DEVICE void operator()(Index task) const {
    Index slot = starts[task % branches] + before[task];
    for_each_choice(task, [&](Index choice) {
      slots[choice] = slot;
      choice_in[slot] = choice;
      token_in[slot++] = choice / active;
    });
  }
};

/// [tiles, parts, out]: the rows of a weight [parts, branches, out, in] that each tile is multiplied by.
struct WeightRowsOfTiles {
  const Index* starts;
  Index* rows;
  Index tile, parts, branches, out;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    Index branch = 0;
    while (branch + 1 < branches && starts[branch + 1] <= i / (parts * out) * tile) ++branch;
    rows[i] = (i / out % parts * branches + branch) * out + i % out;
  }
};

/// y[row] = residual[row] + Σ_j x[picks[row, j]]. A first pick that is negative stands for zeros.
template <Floating T>
struct SumPickedRows {
  using Stored = T;
  const T* x;
  const Index* picks;  // [rows, count]
  const T* residual;   // Or null
  T* y;
  Index count, width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index first = picks[row * count];
    team.each(width, [&](auto at) {
      using R = decltype(at.column());
      R total = first < 0 ? R(0) : at.load(x + first * width);
      for (Index j = 1; j < count; ++j) total += at.load(x + picks[row * count + j] * width);
      at.store(y + row * width, residual == nullptr ? total : total + at.load(residual + row * width));
    });
  }
};

/// From each branch's count of choices to N·count / (choices·tokens).
template <std::floating_point A>
struct BalanceFactors {
  const A* counts;
  A* factors;
  Index branches, active;

  GRADUS_HOST_DEVICE void operator()(Index branch) const {
    double choices = 0;
    for (Index other = 0; other < branches; ++other) choices += counts[other];
    const double scale = fmax(choices * (choices / static_cast<double>(active)), 1.0);
    factors[branch] = static_cast<A>(static_cast<double>(counts[branch]) * static_cast<double>(branches) / scale);
  }
};

}  // namespace gradus::detail
