#pragma once

#include "gradcheck/op_table/second_order.hpp"
#include "gradcheck/op_tables.hpp"
#include "support/testing.hpp"

namespace gradus::testing {

inline constexpr std::uint64_t kOpSeeds = 3;

/// Calls check(case, its position in the table, draw) for every case and seed.
template <Floating T, Device D>
void for_each_op(detail::FunctionRef<const detail::OpCase<T, D>&, std::size_t, detail::Draw> check,
                 std::uint64_t seeds = kOpSeeds) {
  const auto table = detail::op_table<T, D>();
  for (std::size_t position = 0; position < table.size(); ++position) {
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
      INFO(fmt::format("'{}' with seed {}", table[position].name, seed));
      CHECK_NOTHROW(check(table[position], position, {.seed = seed}));
    }
  }
}

/// Every op in T on device D against the same op in Reference on the CPU.
template <Floating T, Device D, Floating Reference>
void check_ops_against_cpu() {
  const auto reference = detail::op_table<Reference, Cpu>();
  for_each_op<T, D>([&](const detail::OpCase<T, D>& entry, std::size_t position, detail::Draw draw) {
    CHECK_LE(relative_error(run_op(entry, draw), run_op(reference[position], draw)), kTolerance<T>);
  });
}

/// The gradient of every op's gradient, in float on device D against double on the CPU.
template <Device D>
void check_second_order_against_cpu() {
  const auto reference = detail::op_table<double, Cpu>();
  for_each_op<float, D>(
      [&](const detail::OpCase<float, D>& entry, std::size_t position, detail::Draw draw) {
        if (!entry.has_gradient) return;
        CHECK_LE(relative_error(run_op(entry, draw, 1, detail::op_gradient<float, D>),
                                run_op(reference[position], draw, 1, detail::op_gradient<double, Cpu>)),
                 kTolerance<float>);
      },
      1);
}

}  // namespace gradus::testing
