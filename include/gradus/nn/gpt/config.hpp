#pragma once

// The hyperparameters of a Gpt, with their defaults and checks.

#include <cmath>
#include <string>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus::nn {

/// A 0 selects the default. A model's `config()` has every value filled in.
struct GptConfig {
  /// "llama": RMSNorm, RoPE, no biases. "gpt2": LayerNorm, learned positions, biases.
  std::string arch = "llama";
  Index vocab = 257;
  Index context = 128;
  Index layers = 4;
  Index dim = 128;
  Index heads = 0;     ///< By default, heads of size 64, or 32 in a model narrower than 256.
  Index kv_heads = 0;  ///< By default, as many as `heads`.
  Index hidden = 0;    ///< The feedforward width. The default depends on the variant.
  /// A registered variant, with options as "name:key=value:key=value".
  std::string ffn = "dsmfn";
  std::string attention = "standard";
  double dropout = 0;
  double norm_eps = 1e-5;
  double rope_theta = 10000;
  double init_deviation = 0.02;
  bool tie_embeddings = true;
  Index padded_vocab = 0;  ///< Rows in the embedding. Those past `vocab` are never read or predicted.

  // What other families add to Llama. Each is independent of the rest.
  Index head_size = 0;    ///< Stays 0 if it is dim / heads.
  bool qkv_bias = false;  ///< Biases in attention's input projections, which GPT-2 always has
  bool out_bias = false;  ///< The same for its output projection
  bool qk_norm = false;   ///< An RMSNorm on each head's query and key, before RoPE
  Index window = 0;       ///< If positive, a token sees only itself and the `window - 1` before it.
  /// Which layers have the window, as "SSL" repeated: S slides, and L sees all. By default every layer slides.
  std::string window_pattern{};
  std::string rope_scaling{};  ///< See rope_scaling.hpp.

  // These make a small model learn faster (docs/modern.md). `transformers` has none of them.
  bool embedding_norm = false;    ///< An RMSNorm without gains on the token embedding
  Index bigrams = 0;              ///< Rows in a hashed table of pairs of tokens, which adds to the embedding
  bool key_offset = false;        ///< Each key takes its slowly rotating half from the token before it.
  bool value_embeddings = false;  ///< Each layer has a table of tokens, which adds to attention's values.

  /// A registered variant for all that lies between the embedding and the last norm.
  std::string stack = "standard";

  bool is_gpt2() const { return arch == "gpt2"; }
  bool reads_previous_token() const { return bigrams > 0 || key_offset; }
  Index head_dim() const { return head_size > 0 ? head_size : dim / heads; }
  Index window_of(Index layer) const {
    const auto at = static_cast<std::size_t>(layer);
    return window_pattern.empty() || window_pattern[at % window_pattern.size()] == 'S' ? window : 0;
  }

  /// Projections into the residual stream start smaller, so that its size does not grow with depth.
  double residual_deviation() const { return init_deviation / std::sqrt(2.0 * static_cast<double>(layers)); }

  /// A validated copy with the defaults filled in, except those that depend on a variant.
  GptConfig with_defaults() const {
    constexpr Index kLargest = Index{1} << 24;
    const auto check = [](const char* name, Index value, Index low, Index high) {
      require(value >= low && value <= high, "gpt", "{} must be in [{}, {}]; got {}", name, low, high, value);
    };
    require(arch == "llama" || is_gpt2(), "gpt", "arch must be llama or gpt2; got '{}'", arch);
    check("vocab", vocab, 1, kLargest);
    check("context", context, 1, kLargest);
    check("layers", layers, 1, 4096);
    check("dim", dim, 1, Index{1} << 20);
    check("heads", heads, 0, dim);
    check("kv_heads", kv_heads, 0, dim);
    check("hidden", hidden, 0, kLargest);
    check("head_size", head_size, 0, Index{1} << 20);
    check("bigrams", bigrams, 0, Index{1} << 30);
    check("window", window, 0, kLargest);
    require(window_pattern.find_first_not_of("SL") == std::string::npos && (window > 0 || window_pattern.empty()),
            "gpt", "window_pattern needs a window, and the letters S and L; got '{:.60}'", window_pattern);
    require(rope_scaling.empty() || !is_gpt2(), "gpt", "rope_scaling needs RoPE, and the gpt2 layout has none");
    if (padded_vocab != 0) check("padded_vocab", padded_vocab, vocab, kLargest);
    require(dropout >= 0 && dropout < 1, "gpt", "dropout must be in [0, 1); got {}", dropout);
    require(norm_eps > 0 && rope_theta > 0 && init_deviation >= 0, "gpt",
            "norm_eps and rope_theta must be positive, and init_deviation not negative; got {}, {} and {}",
            norm_eps, rope_theta, init_deviation);

    GptConfig full = *this;
    if (heads == 0) {
      const Index unit = detail::larger(kv_heads, 1);
      const Index size = head_size > 0 ? head_size : (dim < 256 ? 32 : 64);
      full.heads = detail::round_up(detail::larger(dim / size, 1), unit);
      while (head_size == 0 && full.heads > unit && dim % (2 * full.heads) != 0) full.heads -= unit;
    }
    if (kv_heads == 0) full.kv_heads = full.heads;
    if (padded_vocab == 0) full.padded_vocab = vocab;
    if (head_size * full.heads == dim) full.head_size = 0;
    require(head_size > 0 || dim % full.heads == 0, "gpt", "dim must be a multiple of heads; got {} and {}", dim,
            full.heads);
    require(full.kv_heads > 0 && full.heads % full.kv_heads == 0, "gpt",
            "heads must be a multiple of kv_heads; got {} and {}", full.heads, full.kv_heads);
    require(is_gpt2() || full.head_dim() % 2 == 0, "gpt",
            "RoPE rotates pairs of dimensions, so the head size, by default dim / heads, must be even; got {}",
            full.head_dim());
    return full;
  }
};

}  // namespace gradus::nn
