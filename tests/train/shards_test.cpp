#include "gradus/train/parallel/shards.hpp"

#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("the processes' shares of the optimiser are about equal, and together make the whole update") {
  constexpr Index kCount = 3;
  const auto ids = random_ids({2, 12});
  for (const char* name : {"muon", "adamw", "sgd"}) {
    INFO(name);
    struct Update {
      Values change;
      double state_bytes;
    };
    const auto update_by = [&](Index rank, Index count) {
      nn::GptConfig config = with_modern_switches(tiny_gpt());
      config.bigrams = 1000;
      const nn::Gpt<float> model(config, Rng{1});
      train::Processes processes;
      processes.rank = rank;
      processes.count = count;
      const Index before = Cpu::allocator().stats().in_use;
      auto optimizer = train::make_optimizer(model.parameters(), {.optimizer = name, .neuron_beta2 = 0.9});
      const detail::Shards shards(optimizer, processes);
      Update update{all_values(model.state()), static_cast<double>(Cpu::allocator().stats().in_use - before)};
      model.loss(ids, ids).backward();
      optimizer.clip_grad_norm(0.1);
      optimizer.step();
      const Values after = all_values(model.state());
      for (std::size_t i = 0; i < after.size(); ++i) update.change[i] -= after[i];
      if (count > 1) CHECK_FAILS(optimizer.state(), "sharded");
      return update;
    };
    const Update whole = update_by(0, 1);
    Values total(whole.change.size());
    for (Index rank = 0; rank < kCount; ++rank) {
      const Update share = update_by(rank, kCount);
      for (std::size_t i = 0; i < total.size(); ++i) total[i] += share.change[i];
      // SGD's momentum of the large table stays whole.
      if (name != std::string("sgd")) CHECK(share.state_bytes < 1.35 * whole.state_bytes / kCount);
    }
    CHECK_SAME(total, whole.change);
  }
}

}  // namespace
}  // namespace gradus::testing
