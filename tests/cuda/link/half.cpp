#include "gradus/gradus.hpp"

namespace {

/// Each row of the product is 37 equal numbers, so its log-sum-exp is 19 + ln 37.
bool computes_correctly() {
  using namespace gradus;
  const auto x = ones<bf16>({5, 19}).requires_grad();
  const auto y = sum(logsumexp(cast<float>(linear(x, ones({37, 19}).requires_grad())), 1));
  y.backward();
  return std::abs(y.item() - 5 * (19 + std::log(37.0))) < 1e-4 && std::abs(x.grad().at({4, 18}) - 1) <= 0x1p-7;
}

}  // namespace

bool nvcc_half_is_correct();

#ifdef __CUDACC__
bool nvcc_half_is_correct() { return computes_correctly(); }
#else
int main() { return computes_correctly() && nvcc_half_is_correct() ? 0 : 1; }
#endif
