// What must work in a user's build with -ffast-math too. tests/awkward_numbers builds this file so, which is why it
// compares no NaN itself.

#include <doctest/doctest.h>

#include "gradus/check/anomaly.hpp"
#include "gradus/check/gradcheck.hpp"
#include "gradus/gradus.hpp"

namespace gradus::testing {
namespace {

TEST_CASE_TEMPLATE("isnan and isfinite find what ops made", T, float, double) {
  const auto x = Tensor<T>::from({4}, {0, 1, -1, 1}) / Tensor<T>::from({4}, {0, 0, 0, 1});
  CHECK(isnan(x).to_vector() == std::vector{true, false, false, false});
  CHECK(isfinite(x).to_vector() == std::vector{false, false, false, true});
}

TEST_CASE_TEMPLATE("a step is refused for a gradient or a loss that is not finite", P, float, double) {
  for (const P numerator : {P(0), P(1)}) {
    for (const bool is_in_loss : {false, true}) {
      const auto weight = ones<P>({}).requires_grad(), bad = full<P>({}, numerator) / zeros<P>({});
      weight.backward(is_in_loss ? ones<P>({}) : bad);
      optim::Sgd optimizer({weight}, {.lr = 1});
      optimizer.clip_grad_norm(1);
      optimizer.step(is_in_loss ? bad : ones<P>({}));
      CHECK_FALSE(optimizer.last_step_applied());
      CHECK(weight.item() == 1);
    }
  }
}

TEST_CASE("the checks see a NaN in a gradient") {
  const auto x = Tensor<double>::from({2}, {0, 1}).requires_grad();
  const auto function = [&] { return sum(sqrt(square(x))); };
  CHECK(check::gradcheck({function, {x}}).checks[0].note == "its gradient is not finite");
  CHECK(check::find_anomaly([&] { function().backward(); }).has_value());
}

TEST_CASE("gelu_tanh is flat where its exponential overflows") {
  const auto x = full({19}, -12).requires_grad();
  sum(gelu_tanh(x)).backward();
  CHECK(all(isfinite(x.grad()) & (x.grad() == 0)).item());
}

}  // namespace
}  // namespace gradus::testing
