// A user's program: it learns which points lie inside a ring, and fails if it cannot.

#include <gradus/gradus.hpp>
using namespace gradus;

#ifdef __CUDACC__
using Where = Cuda;
#else
using Where = Cpu;
#endif

template <Device D>
float accuracy_after_training() {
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
  return mean(cast<float>(argmax(net(points), -1) == labels_of(points))).item();
}

int main() {
#ifdef __CUDACC__
  const bool has_gpu = !cuda::unavailable_reason();
#else
  const bool has_gpu = false;
#endif
  const float accuracy = has_gpu ? accuracy_after_training<Where>() : accuracy_after_training<Cpu>();
  fmt::print("{:.1f}% right, on the {}\n", 100 * accuracy, has_gpu ? "GPU" : "CPU");
  return accuracy > 0.95 ? 0 : 1;
}
