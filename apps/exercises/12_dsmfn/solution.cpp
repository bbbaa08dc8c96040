#include "exercises/12_dsmfn/task.hpp"

namespace gradus::course {

Floats branches(const Floats& x, const DsmfnWeights& weights) {
  const Shape by_branch{x.size(0), weights.mask.size(0), weights.mask.size(1)};
  const auto gate = matmul(x, weights.gate).reshape(by_branch), up = matmul(x, weights.up).reshape(by_branch);
  return silu(gate * weights.mask) * up;
}

Floats branch_weights(const Floats& x, const DsmfnWeights& weights) {
  const auto mu = mean(x, -1, true);
  const auto sigma = sqrt(mean(square(x - mu), -1, true) + 1e-5);
  const auto hidden = silu(matmul(cat({mu, sigma}, -1), weights.router_in) + weights.router_in_bias);
  return gradus::softmax(matmul(hidden, weights.router_out) + weights.router_out_bias);
}

Floats dsmfn(const Floats& x, const DsmfnWeights& weights) {
  const auto factors = branch_weights(x, weights) * weights.mask.size(0);
  return matmul((branches(x, weights) * factors.unsqueeze(-1)).flatten(1), weights.down);
}

Interval paired_interval(const std::vector<double>& a, const std::vector<double>& b, double t) {
  const auto count = static_cast<double>(a.size());
  double average = 0, squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) average += (a[i] - b[i]) / count;
  for (std::size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b[i] - average, 2);
  const double error = std::sqrt(squares / (count - 1) / count);
  return {average - t * error, average + t * error};
}

}  // namespace gradus::course
