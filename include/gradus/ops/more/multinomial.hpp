#pragma once

// Draws classes in proportion to their weights.

#include "gradus/ops/compare.hpp"
#include "gradus/ops/extrema.hpp"
#include "gradus/ops/math.hpp"
#include "gradus/ops/random.hpp"
#include "gradus/ops/reduce.hpp"
#include "gradus/ops/where.hpp"

namespace gradus {
namespace detail {

/// The first class of a row whose running total exceeds the draw's share of the whole.
struct FindShare {
  const double *totals, *shares;
  Index classes, count;
  Index* drawn;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    const double* const row = totals + i / count * classes;
    const double target = shares[i] * row[classes - 1];
    Index low = 0;
    for (Index high = classes - 1; low < high;) {
      const Index middle = (low + high) / 2;
      row[middle] > target ? high = middle : low = middle + 1;
    }
    drawn[i] = low;
  }
};

}  // namespace detail

/// Weights [..., classes] give `count` classes for each row, [..., count]. Without `replacement` a row's classes
/// differ. It waits for the device, to check the weights.
template <Floating T, Device D>
Tensor<Index, D> multinomial(const Tensor<T, D>& weights, Index count, Rng& rng, bool replacement = false) {
  constexpr const char* kOp = "multinomial";
  require(weights.rank() >= 1 && weights.size(-1) > 0 && count > 0, kOp,
          "there must be classes and a positive count; got {} and {}", weights.shape(), count);
  const auto given = cast<double>(weights.detach());
  require(all(isfinite(given) & (given >= 0)).item(), kOp, "the weights must be finite and not negative");
  const Index needed = replacement ? 1 : count;
  require(all(sum(cast<double>(given > 0), -1) >= needed).item(), kOp,
          "each row needs at least {} positive weights", needed);
  const auto scaled = given / max(given, -1, true);

  if (!replacement) {  // Each class arrives after an exponential time, at the rate of its weight.
    const auto speeds = scaled / abs(log1p(-rand<double, D>(given.shape(), rng)));
    return topk(where(given > 0, speeds, -1), count).indices;
  }
  const auto totals = cumsum(scaled, -1).contiguous();
  const auto drawn = Tensor<Index, D>::empty(given.shape().with(given.rank() - 1, count));
  const auto shares = rand<double, D>(drawn.shape(), rng);
  D::for_each(drawn.numel(), 32,
              detail::FindShare{totals.data(), shares.data(), given.size(-1), count, drawn.mutable_data()});
  return drawn;
}

}  // namespace gradus
