// The least program with a backward pass, for compile_time.py.

#include <gradus/gradus.hpp>
using namespace gradus;

int main() {
  Rng rng{42};
  auto w = randn<float>({3, 2}, rng).requires_grad();
  auto x = Tensor<float>::from({2, 3}, {1, 2, 3, 4, 5, 6});
  mean(square(tanh(matmul(x, w)) - 1.f)).backward();
  fmt::print("{}\n", w.grad());
}
