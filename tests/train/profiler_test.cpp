#include "gradus/train/profiler.hpp"

#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("the profile counts 6 operations a token for each weight, and causal attention") {
  const nn::GptConfig config = tiny_gpt("swiglu");
  const nn::Gpt<float> model(config, Rng{1});
  const train::Profiler profiler(Cpu::synchronize);
  model.loss(random_ids({3, 12}), random_ids({3, 12})).backward();

  std::map<std::string, double> flops;
  for (const auto& row : profiler.rows()) flops[row.name] = row.flops;
  const Index tokens = 36, kv = config.dim / 2,
              matrices = config.layers * config.dim * (2 * config.dim + 2 * kv + 3 * config.hidden);
  CHECK(flops["linear"] == 2 * tokens * matrices);
  CHECK(flops["linear backward"] == 4 * tokens * matrices);
  CHECK(flops["linear_cross_entropy"] == 6 * tokens * config.vocab * config.dim);
  CHECK(flops["attention"] + flops["attention backward"] == 6 * tokens * config.layers * config.dim * 12);
}

}  // namespace
}  // namespace gradus::testing
