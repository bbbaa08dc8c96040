#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a second moment for each neuron rescales Muon's steps along the longer side, and keeps their norm") {
  for (const Shape& shape : {Shape{7, 3}, Shape{3, 7}}) {
    const auto plain = zeros<double>({2, shape[0], shape[1]}), evened = zeros_like(plain);
    const auto as_leaves = [](const Tensor<double>& both) {
      return nn::Parameters<double>{{"a", both[0].detach().requires_grad()},
                                    {"b", both[1].detach().requires_grad()}};
    };
    const auto of_plain = as_leaves(plain), of_evened = as_leaves(evened);
    optim::Muon<double> without(of_plain, {.lr = 1, .weight_decay = 0});
    optim::Muon<double> with(of_evened, {.lr = 1, .weight_decay = 0, .neuron_beta2 = 0.8});
    Rng rng{2};
    auto second = zeros<double>({}), expected = zeros_like(plain);
    for (int step = 0; step < 3; ++step) {
      const auto gradient = randn<double>(plain.shape(), rng), before = plain.clone();
      for (const auto* leaves : {&of_plain, &of_evened})
        sum(stack({(*leaves)[0].value, (*leaves)[1].value}) * gradient).backward();
      for (auto* optimizer : {&without, &with}) {
        optimizer->step();
        optimizer->zero_grad();
      }
      const auto change = plain - before;
      second = 0.8 * second + 0.2 * sum(square(change), shape[0] > shape[1] ? 2 : 1, true);
      const auto scaled = change / sqrt(second);
      expected = expected + scaled * sqrt(sum(square(change), {1, 2}, true) / sum(square(scaled), {1, 2}, true));
    }
    CHECK_CLOSE(evened, expected, 1e-9);
  }
}

TEST_CASE("Muon takes a convolution's kernel as the matrix of its output channels") {
  Rng rng{2};
  const auto gradient = randn<double>({4, 18}, rng);
  const auto after_step = [&](const Shape& shape) {
    const auto w = zeros<double>(shape).requires_grad();
    optim::Muon<double> optimizer({{"w", w}}, {.lr = 0.1});
    w.backward(gradient.reshape(shape));
    optimizer.step();
    return values(w);
  };
  CHECK_SAME(after_step({4, 2, 3, 3}), after_step({4, 18}));
}

TEST_CASE("a recipe moves the rows of a sparse table that were read, at their own rate, and no others") {
  const nn::Parameter<double> table = detail::sparse_table<double, Cpu>("table", 3, 2);
  table.value.requires_grad();
  auto optimizer = train::make_optimizer<double, Cpu>({table}, {.adam_lr = 0.01, .beta2 = 0, .table_lr_factor = 5});
  for (const double id : {0, 2}) {
    sum(embedding(tensor<Index>({id}), table.value)).backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  CHECK_CLOSE(table.value, (Values{-0.05, -0.05, 0, 0, -0.05, -0.05}), 1e-7);
  CHECK(optimizer.state().size() == 2);  // The second moment and the steps
}

}  // namespace
}  // namespace gradus::testing
