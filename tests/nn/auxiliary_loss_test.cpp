#include "support/models.hpp"
#include "support/penalised.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("every target that counts bears the auxiliary loss, under each reduction") {
  nn::register_variant<Penalised>("penalised");
  const auto ids = random_ids({2, 4}), targets = random_ids({2, 4}, 1);
  targets[1].slice(0, 1, 4) = -100;
  const auto new_model = [] { return nn::Gpt<float>(tiny_gpt("penalised"), Rng{1}); };  // With the same dropout

  const auto plain = new_model();
  const auto nats = cross_entropy(plain(ids), targets, {.reduce = Reduce::kNone});
  const auto penalty = plain.blocks()[0].take_auxiliary_loss() + plain.blocks()[1].take_auxiliary_loss();
  const auto each = where(targets >= 0, nats + penalty, 0);
  sum(each).backward();
  const auto gradients = take_gradients(plain);

  for (const Reduce reduce : {Reduce::kNone, Reduce::kSum, Reduce::kMean}) {
    const auto model = new_model();
    const auto loss = model.loss(ids, targets, {.reduce = reduce}) * (reduce == Reduce::kMean ? 5 : 1);
    CHECK_CLOSE(loss, reduce == Reduce::kNone ? each : sum(each), kTolerance<float>);
    sum(loss).backward();
    check_gradients(take_gradients(model), gradients, kTolerance<float>);
  }
}

}  // namespace
}  // namespace gradus::testing
