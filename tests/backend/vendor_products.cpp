// Products through a vendor's library against a naive loop. A define chooses the library for a whole program, so
// this is a program of its own.

#include <cstdio>
#include <vector>

#include "gradus/backend/cpu/cpu.hpp"

#ifndef GRADUS_HAS_VENDOR_GEMM
#error "Define GRADUS_WITH_CBLAS or GRADUS_WITH_ONEDNN"
#endif

namespace {

using namespace gradus;

/// Small whole numbers, whose sums are exact in any order.
template <Floating T>
std::vector<T> whole_numbers(Index count, Index seed) {
  std::vector<T> all;
  all.reserve(static_cast<std::size_t>(count));
  for (Index i = 0; i < count; ++i) all.push_back(T(static_cast<float>((i * i + seed * i) % 37 % 7 - 3)));
  return all;
}

/// The bits of `form`: a is transposed, b is transposed, lines have gaps, and a's lines are all the same one.
template <Floating In, Floating Out>
bool is_vendor_product_right(Index m, Index n, Index k, int form) {
  const Index gap = (form & 4) != 0 ? 3 : 0;
  const auto left = whole_numbers<In>((m + gap) * (k + gap), 1),
             right = whole_numbers<In>((k + gap) * (n + gap), 2);
  const auto addend = whole_numbers<Out>(m * n, 3);
  const auto bias = whole_numbers<float>(n, 4);
  using Operand = detail::Matrix<const In>;
  const Index repeats = (form & 8) != 0 ? 0 : 1;
  const auto a =
      (form & 1) != 0 ? Operand{left.data(), 1, (m + gap) * repeats} : Operand{left.data(), (k + gap) * repeats};
  const auto b = (form & 2) != 0 ? Operand{right.data(), 1, k + gap} : Operand{right.data(), n + gap};
  std::vector<Out> c(addend.size());
  Cpu::gemm(detail::Gemm<In, Out>{m, n, k, a, b, {c.data(), n}, 1, 0.5F, -2, addend.data(), bias.data()});
  for (Index cell = 0; cell < m * n; ++cell) {
    float sum = 0;
    for (Index i = 0; i < k; ++i) sum += float(*a.at(cell / n, i)) * float(*b.at(i, cell % n));
    if (float(c[cell]) == float(Out(sum / 2 - 2 * float(addend[cell]) + bias[cell % n]))) continue;
    fmt::print(stderr, "{} x {} x {} in {}, form {}: cell {} is wrong\n", m, n, k, type_name<In>(), form, cell);
    return false;
  }
  return true;
}

}  // namespace

int main() try {
  cpu::set_threads(3);
  bool are_right = true;
  for (const auto& [m, n, k] : std::vector<std::array<Index, 3>>{{1, 1, 1},
                                                                 {1, 9, 5},
                                                                 {9, 1, 5},
                                                                 {7, 5, 1},
                                                                 {5, 4, 0},
                                                                 {13, 65, 7},
                                                                 {7, 20, 1100},
                                                                 {5, 273, 18},
                                                                 {67, 70, 33}}) {
    for (int form = 0; form < 16; ++form) {
      are_right &= is_vendor_product_right<float, float>(m, n, k, form) &&
                   is_vendor_product_right<bf16, bf16>(m, n, k, form) &&
                   is_vendor_product_right<bf16, float>(m, n, k, form);
    }
  }
  return are_right ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
