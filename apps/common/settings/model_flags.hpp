#pragma once

// Binds a GptConfig to its flags.

#include <array>
#include <optional>
#include <string>

#include "common/cli/flags.hpp"
#include "gradus/nn/gpt/config.hpp"
#include "gradus/nn/variant.hpp"

namespace gradus::apps {

/// The flags that describe a model.
class ModelFlags {
 public:
  nn::GptConfig config{.layers = 3, .dim = 96};

  enum Scope { kAll, kWithoutFfn };

  void declare(Flags& flags, Scope scope = kAll) {
    flags.group("Model");
    flags.add("arch", &config.arch, "The layout; modern is llama with the switches that make it learn fastest")
        .one_of({"llama", "gpt2", "modern"});
    if (scope == kAll)
      flags.add("ffn", &config.ffn, "dsmfn, swiglu, gelu, relu2 or your own, as name:key=value:key=value");
    flags.add("attention", &config.attention, "standard or your own, as name:key=value");
    flags.add("stack", &config.stack, "What lies between the embedding and the last norm: standard or your own")
        .omit_default();
    flags.add("layers", &config.layers, "Transformer blocks").range(1);
    flags.add("dim", &config.dim, "The width of the residual stream").range(1);
    flags.add("heads", &config.heads, "Query heads; by default each has 32 or 64 numbers");
    flags.add("kv-heads", &config.kv_heads, "Key and value heads; by default as many as --heads");
    flags.add("hidden", &config.hidden, "The feedforward width; by default the variant's usual one");
    flags.add("context", &config.context, "Tokens in a sequence").range(1);
    flags.add("dropout", &config.dropout, "The probability of dropout").range(0, 1);
    flags.add("tie-embeddings", &ties_, "Whether the output layer shares the embedding").one_of({"true", "false"});
    flags.add("norm-eps", &config.norm_eps, "What the norms add under the root");
    flags.add("rope-theta", &config.rope_theta, "The base of RoPE's wavelengths");
    flags.add("init-deviation", &config.init_deviation, "The deviation of the initial weights");
    flags.add("head-size", &config.head_size, "The numbers in a head, if not --dim over --heads").omit_default();
    flags.add("qkv-bias", &config.qkv_bias, "Biases on queries, keys and values, as in Qwen2").omit_default();
    flags.add("out-bias", &config.out_bias, "A bias on attention's output").omit_default();
    flags.add("qk-norm", &config.qk_norm, "Normalise each head's query and key, as in Qwen3").omit_default();
    flags.add("window", &config.window, "The tokens that attention sees, if not all").omit_default();
    flags
        .add("window-pattern", &config.window_pattern,
             "Layers with the window (S) and without (L), as SSL repeated")
        .omit_default();
    flags.add("rope-scaling", &config.rope_scaling, "linear:factor=X, or llama3 with its options").omit_default();
    flags.add("embedding-norm", &config.embedding_norm, "Normalise the token embedding").omit_default();
    flags.add("bigrams", &config.bigrams, "Rows in a hashed embedding of pairs of tokens").omit_default();
    flags.add("key-offset", &config.key_offset, "Take half of each key from the previous token").omit_default();
    flags.add("value-embeddings", &config.value_embeddings, "Add a table of tokens to each layer's values")
        .omit_default();
    if (scope == kWithoutFfn) return;
    flags.group("DSMFN, as short for --ffn dsmfn:key=value");
    for (Shorthand& shorthand : shorthands_) flags.add(shorthand.flag, &shorthand.value, shorthand.help);
  }

  /// Brings `config` up to date with the flags that are not bound to it.
  void gather(Flags& flags) {
    if (config.arch == "modern") {  // A run stores the switches, so it keeps its meaning if this list changes.
      config.arch = "llama";
      Settings switches{{"tie-embeddings", {"false"}}, {"bigrams", {"32768"}}};
      for (const char* name : {"qk-norm", "embedding-norm", "key-offset", "value-embeddings"})
        switches[name] = {"true"};
      const bool has_own_heads = flags.given("kv-heads") || flags.given("head-size");
      if (!has_own_heads && config.dim >= 128 && config.dim % 64 == 0)
        switches["heads"] = {std::to_string(config.dim / 64)};
      switches["ffn"] = {"relu2"};
      flags.apply(switches, "--arch modern");
    }
    config.tie_embeddings = ties_ == "true";
    for (Shorthand& shorthand : shorthands_) {
      if (!shorthand.value) continue;
      const nn::Variant before(config.ffn);
      config.ffn = before.name();
      for (const nn::Option& option : before.options()) {
        if (option.name != shorthand.key) config.ffn += ":" + option.name + "=" + option.value;
      }
      config.ffn += fmt::format(":{}={}", shorthand.key, *shorthand.value);
      shorthand.value.reset();
    }
  }

  /// A stored model, as values for these flags.
  static Settings settings_of(const nn::GptConfig& stored) {
    const auto text = [](const auto& value) { return std::vector{fmt::format("{}", value)}; };
    return {{"arch", text(stored.arch)},
            {"ffn", text(stored.ffn)},
            {"attention", text(stored.attention)},
            {"stack", text(stored.stack)},
            {"layers", text(stored.layers)},
            {"dim", text(stored.dim)},
            {"heads", text(stored.heads)},
            {"kv-heads", text(stored.kv_heads)},
            {"hidden", text(stored.hidden)},
            {"context", text(stored.context)},
            {"tie-embeddings", text(stored.tie_embeddings)},
            {"norm-eps", text(stored.norm_eps)},
            {"rope-theta", text(stored.rope_theta)},
            {"head-size", text(stored.head_size)},
            {"qkv-bias", text(stored.qkv_bias)},
            {"out-bias", text(stored.out_bias)},
            {"qk-norm", text(stored.qk_norm)},
            {"window", text(stored.window)},
            {"window-pattern", text(stored.window_pattern)},
            {"rope-scaling", text(stored.rope_scaling)},
            {"embedding-norm", text(stored.embedding_norm)},
            {"bigrams", text(stored.bigrams)},
            {"key-offset", text(stored.key_offset)},
            {"value-embeddings", text(stored.value_embeddings)}};
  }

 private:
  struct Shorthand {
    const char *flag, *key, *help;
    std::optional<std::string> value{};
  };

  std::string ties_ = "true";
  std::array<Shorthand, 6> shorthands_{
      {{"branches", "branches", "How many branches share the hidden width [4]"},
       {"density", "density", "The share of units that the mask keeps; implies --mask learned [0.75]"},
       {"combine", "combine", "concat or sum [concat]"},
       {"mask", "mask", "soft, learned, pruned, random, none or real [soft]"},
       {"router", "router", "mlp, uniform, linear or both [mlp]"},
       {"router-stats", "router_stats", "input or residual [residual]"}}};
};

}  // namespace gradus::apps
