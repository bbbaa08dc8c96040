// A user's program: it learns which points lie inside a ring, and fails if it cannot.

#include <gradus/gradus.hpp>
using namespace gradus;

template <Device D>
int train_and_test() {
  Rng rng{1};
  const nn::Sequential<float, D> net(nn::Linear<float, D>(2, 32, rng), nn::ReLU{},
                                     nn::Linear<float, D>(32, 2, rng));
  optim::AdamW optimizer(net.parameters(), {.lr = 0.02});
  const auto labels_of = [](const Tensor<float, D>& points) { return cast<Index>(sum(square(points), -1) < 1.4); };
  for (int step = 0; step < 200; ++step) {
    const auto points = randn<float, D>({64, 2}, rng);
    cross_entropy(net(points), labels_of(points)).backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  const auto points = randn<float, D>({1000, 2}, rng);
  const float accuracy = mean(cast<float>(argmax(net(points), -1) == labels_of(points))).item();
  fmt::print("{:.1f}% right, on the {}\n", 100 * accuracy, D::kName);
  return accuracy > 0.95 ? 0 : 1;
}

int main() {
#ifdef __CUDACC__
  if (!cuda::unavailable_reason()) return train_and_test<Cuda>();
#endif
  return train_and_test<Cpu>();
}
