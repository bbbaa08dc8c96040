#pragma once

// The kernels of gated activations: SwiGLU, GeGLU and DSMFN's weighted, masked branches.

#include "gradus/kernels/derivative.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// A row of gate and up values, [2, branches, width], becomes act(gate)·up·mask·weight for each branch.
/// A plain gated activation is one branch with no weights and no mask.
template <Floating T>
struct GatedLayout {
  const T* gate_up;
  const Wide<T>* weights;  // [rows, branches], or null
  const Wide<T>* mask;     // [branches, width], or null
  Index branches, width;
  bool sums_branches;  // The output is [width] in place of [branches, width].

  GRADUS_HOST_DEVICE Index hidden() const { return branches * width; }
  GRADUS_HOST_DEVICE Index gate_offset(Index row, Index branch) const {
    return row * 2 * hidden() + branch * width;
  }
  GRADUS_HOST_DEVICE Index out_offset(Index row, Index branch) const {
    return sums_branches ? row * width : row * hidden() + branch * width;
  }
  GRADUS_HOST_DEVICE Wide<T> weight(Index row, Index branch) const {
    return weights == nullptr ? 1 : weights[row * branches + branch];
  }
  template <Real R>
  GRADUS_HOST_DEVICE R masked(auto at, Index branch, R value) const {
    return mask == nullptr ? value : value * at.load(mask + branch * width);
  }
};

template <class Activation, Floating T>
struct Gated {
  using Stored = T;
  GatedLayout<T> in;
  T* y;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index summed = in.sums_branches ? in.branches : 1;
    for (Index first = 0; first < in.branches; first += summed) {
      team.each(in.width, [&](auto at) {
        decltype(at.column()) total = 0;
        for (Index branch = first; branch < first + summed; ++branch) {
          const T* gate = in.gate_up + in.gate_offset(row, branch);
          const auto g = at.load(gate), up = at.load(gate + in.hidden());
          const auto unit = opaque(Activation::value(g)) * up;
          total += in.masked(at, branch, unit) * in.weight(row, branch);
        }
        at.store(y + in.out_offset(row, first), total);
      });
    }
  }
};

template <class Activation, Floating T>
struct GatedBackward {
  using Stored = T;
  using A = Wide<T>;
  GatedLayout<T> in;
  const T* dy;
  Destination<T> dgate_up;
  A* dweights;  // Or null

  /// `dmask`, unless null, accumulates the mask's gradient dy·weight·unit, which masked units have too.
  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team, A* dmask = nullptr) const {
    share_tasks(team, in.branches, [&](Index branch, Team auto part) {
      const Index offset = in.gate_offset(row, branch);
      const T *gate = in.gate_up + offset, *dy_row = dy + in.out_offset(row, branch);
      const A weight = in.weight(row, branch);
      const A dweight = part.sum(in.width, [&](auto at) {
        const auto g = at.load(gate), up = at.load(gate + in.hidden()), grad_output = at.load(dy_row);
        const auto activation = opaque(Activation::value(g));
        const auto masked_grad = in.masked(at, branch, grad_output), dunit = masked_grad * weight;
        if (dgate_up.data != nullptr) {
          dgate_up.write(at, offset, times_derivative(Activation{}, dunit * up, g));
          dgate_up.write(at, offset + in.hidden(), dunit * activation);
        }
        if (dmask != nullptr) {
          A* const dmask_row = dmask + branch * in.width;
          at.store(dmask_row, at.load(dmask_row) + grad_output * weight * activation * up);
        }
        return masked_grad * activation * up;
      });
      if (dweights != nullptr && part.is_first()) dweights[row * in.branches + branch] = dweight;
    });
  }
};

}  // namespace gradus::detail
