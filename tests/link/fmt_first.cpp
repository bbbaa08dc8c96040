// The libraries come before Gradus here, on purpose.

// clang-format off
#include <fmt/ranges.h>
#include <termios.h>
#include <Eigen/Core>

#include "gradus/gradus.hpp"
// clang-format on

int main() {
  const auto x = gradus::Tensor<float>::from({2}, {1.5, 2});
  return fmt::format("{} {} {:L}", x.shape(), x.to_vector(), 7) == "[2] [1.5, 2] 7" ? 0 : 1;
}
