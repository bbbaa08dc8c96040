#include "gradus/train/sampled_softmax.hpp"

#include <set>

#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a sampled loss is the whole one over the targets and an even sample that stands for the rest") {
  Rng rng{1};
  for (const Index rows : {1, 40, 64}) {
    const auto x = randn<double>({rows, 8}, rng).requires_grad(),
               weight = randn<double>({320, 8}, rng).requires_grad();
    std::vector<Index> ids = randint(0, 300, {rows}, rng).to_vector();
    if (rows > 1) ids[1] = -100;
    const auto targets = Tensor<Index>::from({rows}, ids);
    const auto loss = train::sampled_cross_entropy(x, weight, targets, 300, 64);
    loss.backward();
    const Values dx = values(x.grad()), dweight = values(weight.grad()), used = values(sum(abs(weight.grad()), 1));

    std::set<Index> distinct(ids.begin(), ids.end());
    distinct.erase(-100);
    const double stride = static_cast<double>(300 - distinct.size()) / static_cast<double>(64 - distinct.size());
    Values offsets(320, -1e4);
    double gap = 0;
    for (Index id = 0; id < 300; ++id) {
      if (used[id] > 0) offsets[id] = distinct.contains(id) ? 0 : std::log(stride);
      if (!distinct.contains(id)) gap = used[id] > 0 ? 0 : gap + 1;
      CHECK(gap < stride);
    }
    CHECK(std::ranges::count(used, 0) == 320 - 64);
    x.zero_grad();
    weight.zero_grad();
    const auto expected = cross_entropy(matmul(x, weight.transpose()) + tensor<double>(offsets), targets);
    expected.backward();
    CHECK_CLOSE(loss, expected, 1e-12);
    CHECK_CLOSE(dx, x.grad(), 1e-12);
    CHECK_CLOSE(dweight, weight.grad(), 1e-12);
  }
}

TEST_CASE("with equal logits a sampled loss is ln(classes), in any number of groups") {
  Rng rng{2};
  for (const Index rows : {10, 65, 200})
    CHECK(train::sampled_cross_entropy(zeros<double>({rows, 4}), ones<double>({999, 4}),
                                       randint(0, 999, {rows}, rng), 999, 64)
              .item() == doctest::Approx(std::log(999)));
}

}  // namespace
}  // namespace gradus::testing
