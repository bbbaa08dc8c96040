#pragma once

// The kernel of token_shift.

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// y[t] = x[t - 1] in the chosen columns of the tokens that follow another, and x[t] elsewhere; or its adjoint.
template <Floating T>
struct ShiftTokens {
  using Stored = T;
  const T* x;  // [batch · time, width]
  T* y;
  const Wide<T>* columns;  // [width]: not 0 where chosen
  const bool* follows;     // [batch · time], or null
  Index time, width;
  bool is_adjoint;

  GRADUS_HOST_DEVICE bool takes_previous(Index row) const {
    return row % time != 0 && (follows == nullptr || follows[row]);
  }

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const T* const own = x + row * width;
    const bool takes = takes_previous(row), has_other = is_adjoint ? takes_previous(row + 1) : takes;
    const T* const other = has_other ? (is_adjoint ? own + width : own - width) : own;
    team.each(width, [&](auto at) {
      using R = decltype(at.column());
      const R kept = at.load(own), moved = at.load(other), zero = 0;
      at.store(y + row * width,
               select(at.load(columns) != zero, (takes ? zero : kept) + (has_other ? moved : zero), kept));
    });
  }
};

}  // namespace gradus::detail
