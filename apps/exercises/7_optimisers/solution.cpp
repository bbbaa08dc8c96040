#include "exercises/7_optimisers/task.hpp"

namespace gradus::course {

void adamw_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr) {
  ++moments.steps;
  moments.first = kBeta1 * moments.first + (1 - kBeta1) * gradient;
  moments.second = kBeta2 * moments.second + (1 - kBeta2) * square(gradient);
  const auto first = moments.first / (1 - std::pow(kBeta1, moments.steps));
  const auto second = moments.second / (1 - std::pow(kBeta2, moments.steps));
  weight -= lr * (first / (sqrt(second) + kEpsilon) + kWeightDecay * weight);
}

Floats orthogonalise(const Floats& matrix) {
  const bool is_tall = matrix.size(0) > matrix.size(1);  // X·Xᵀ is cheaper on the shorter side.
  Floats x = is_tall ? matrix.transpose() : matrix;
  x = x / (norm(x) + 1e-7);
  for (int step = 0; step < 5; ++step) {
    const auto gram = matmul(x, x.transpose());
    x = 3.4445 * x + matmul(-4.7750 * gram + 2.0315 * matmul(gram, gram), x);
  }
  return is_tall ? x.transpose() : x;
}

void muon_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr) {
  moments.first = kBeta1 * moments.first + (1 - kBeta1) * gradient;
  weight -= lr * (orthogonalise(moments.first) + kWeightDecay * weight);
}

}  // namespace gradus::course
