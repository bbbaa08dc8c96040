#include "common/settings/memory.hpp"

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE_TEMPLATE("the estimate is within a quarter of what a step takes", T, float, bf16) {
  for (const char* ffn : {"gelu", "dsmfn", "dsmfn:mask=learned", "dsmfn:mask=soft:width=full:combine=sum",
                          "dsmfn:mask=soft:width=full:active=1"}) {
    INFO(std::string(ffn));
    const Index before = Cpu::allocator().stats().in_use;
    Cpu::allocator().reset_peak();
    Rng rng{1};
    const nn::Gpt<T> model({.context = 64, .layers = 6, .dim = 64, .ffn = ffn}, rng);
    const train::Recipe recipe{.batch = 12};
    auto optimizer = train::make_optimizer(model.parameters(), recipe);
    const auto ids = randint(0, 257, {recipe.batch, 64}, rng);
    for (int pass = 0; pass < 2; ++pass) model.loss(ids, ids).backward();
    optimizer.step();
    const auto taken = static_cast<double>(Cpu::allocator().stats().peak - before);
    CHECK_CLOSE(train::memory_need<T>(model.config(), recipe).total(recipe.batch), taken, 0.25);
  }
}

TEST_CASE("the largest batch divides the step and fits") {
  const train::MemoryNeed need{.fixed = 100, .per_sequence = 10};
  CHECK(need.largest_batch(24, 200) == 8);
  CHECK(need.largest_batch(7, 150) == 1);
  CHECK(need.largest_batch(24, 1e9) == 24);
}

}  // namespace
}  // namespace gradus::testing
