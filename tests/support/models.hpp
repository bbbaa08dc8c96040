#pragma once

#include <map>

#include "support/testing.hpp"

namespace gradus::testing {

/// DSMFN with the most machinery: a hard mask that learns, thins and freezes.
inline constexpr const char* kLearnedDsmfn =
    "dsmfn:mask=learned:score_lr=0.01:router_stats=input:router_gain=1:router_lr=0";

/// Its weights are large enough for every layer to matter to the output.
inline nn::GptConfig tiny_gpt(const std::string& ffn = kLearnedDsmfn, const std::string& arch = "llama") {
  return {.arch = arch,
          .vocab = 19,
          .context = 12,
          .layers = 2,
          .dim = 24,
          .heads = 4,
          .kv_heads = 2,
          .hidden = 32,
          .ffn = ffn,
          .init_deviation = 0.2};
}

// DSMFN's other readings
inline constexpr const char* kSoftDsmfn = "dsmfn:mask=soft:width=full:combine=sum:router=both";
inline constexpr const char* kThinnedDsmfn = "dsmfn:mask=real:mask_start=0.03:l1=100";
inline constexpr const char* kTop1Dsmfn = "dsmfn:mask=soft:width=full:active=1:router=linear:balance=0.3";
inline constexpr const char* kTop2Dsmfn = "dsmfn:mask=random:active=2:combine=sum:router=both";

inline nn::GptConfig with_modern_switches(nn::GptConfig config) {
  config.qk_norm = config.embedding_norm = config.key_offset = config.value_embeddings = true;
  config.bigrams = 53;
  return config;
}

inline Tensor<Index> random_ids(const Shape& shape, std::uint64_t seed = 0) {
  Rng rng{seed};
  return randint(0, tiny_gpt().vocab, shape, rng);
}

/// Gives every parameter a value, those that start at zero too. Equal names and shapes get equal values.
template <std::floating_point P>
void randomise(const nn::ModuleOf<P, Cpu>& module) {
  for (const auto& parameter : module.parameters()) {
    Rng rng = Rng{}.stream(parameter.name);
    parameter.value.detach().copy_(randn<P>(parameter.value.shape(), rng) * 0.3);
  }
}

template <std::floating_point P>
Values all_values(const nn::State<P, Cpu>& state) {
  Values all;
  for (const auto& entry : state) {
    const Values part = std::visit([](const auto& x) { return values(x); }, entry.value);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// Takes the gradients that there are, and leaves none.
template <std::floating_point P>
std::map<std::string, Values> take_gradients(const nn::ModuleOf<P, Cpu>& module) {
  std::map<std::string, Values> all;
  for (const auto& parameter : module.parameters()) {
    if (parameter.value.has_grad()) all[parameter.name] = values(parameter.value.grad());
  }
  module.zero_grad();
  return all;
}

/// `expected` may hold more.
inline void check_gradients(const std::map<std::string, Values>& actual,
                            const std::map<std::string, Values>& expected, double tolerance) {
  CHECK_FALSE(actual.empty());
  for (const auto& entry : actual) {
    INFO(entry.first);
    CHECK_CLOSE(entry.second, expected.at(entry.first), tolerance);
  }
}

}  // namespace gradus::testing
