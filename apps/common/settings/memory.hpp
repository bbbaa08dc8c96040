#pragma once

// Estimates the memory of a training step, to choose a batch size that fits.

#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/gpt/config.hpp"
#include "gradus/nn/variant.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::train {

/// An estimate of what training needs, known before anything is allocated.
struct MemoryNeed {
  double fixed;                                       ///< Bytes for weights, gradients and optimiser state
  double per_sequence;                                ///< Bytes of activations for each sequence of a pass
  double scratch_per_sequence = 0, most_scratch = 0;  ///< Logits and attention scores, which come in chunks
  double optimizer_state = 0;                         ///< The part of `fixed` that processes can shard

  double total(Index batch) const {
    const auto sequences = static_cast<double>(batch);
    return fixed + per_sequence * sequences + std::min(scratch_per_sequence * sequences, most_scratch);
  }

  /// The largest divisor of `sequences` that fits in `limit` bytes with a tenth to spare, or else 1.
  Index largest_batch(Index sequences, double limit) const {
    auto batch =
        static_cast<Index>(std::clamp((limit - fixed) / per_sequence, 1.0, static_cast<double>(sequences)));
    while (batch > 1 && (sequences % batch != 0 || total(batch) > 0.9 * limit)) --batch;
    return batch;
  }
};

/// The config must be a resolved one. A feedforward variant that we do not know is counted as a gated one.
/// `trained` is the share of the weights that are not frozen.
template <Floating T, Device D = Cpu>
MemoryNeed memory_need(const nn::GptConfig& config, const Recipe& recipe, double trained = 1) {
  const auto real = [](Index count) { return static_cast<double>(count); };
  const std::string ffn = nn::Variant(config.ffn).name();
  const double dim = real(config.dim), hidden = real(config.hidden), layers = real(config.layers);
  const double queries = real(config.heads * config.head_dim());
  const double qkv = queries + 2 * real(config.kv_heads * config.head_dim());
  const double ffn_matrices = ffn == "gelu" || ffn == "relu2" ? 2 : 3;
  // For each token, and for the layer. A CPU computes gated units again in backward.
  double ffn_values = (D::kIsHost && (ffn == "swiglu" || ffn == "dsmfn") ? 2 : ffn_matrices) * hidden;
  double ffn_weights = ffn_matrices * hidden * dim, folded_weights = 0;
  if (ffn == "dsmfn") {
    const nn::DsmfnConfig dsmfn{nn::Variant(config.ffn)};
    const double width = real(dsmfn.branch_width(config.hidden)), units = width * real(dsmfn.branches);
    ffn_values = dsmfn.active > 0 ? real(dsmfn.active) * (3 * width + dim) : ffn_values * units / hidden;
    ffn_weights = (2 * units + (dsmfn.combine == Combine::kSum ? width : units)) * dim;
    if (dsmfn.scales_gate() || dsmfn.active > 0) folded_weights = 2 * units * dim;
  }
  const double matrices = layers * (dim * (qkv + queries) + ffn_weights);
  const double tables =
      dim * real(config.padded_vocab * (config.tie_embeddings ? 1 : 2) + (config.is_gpt2() ? config.context : 0));

  constexpr double kWide = sizeof(Wide<T>), kBf16Copy = std::same_as<T, Wide<T>> ? 0 : sizeof(T);
  double table_moments = recipe.optimizer == "sgd" ? 1 : 2, matrix_moments = recipe.optimizer == "adamw" ? 2 : 1;
  double sparse_moments = 1;
  if (const auto own = detail::rule_defaults(recipe.optimizer))
    table_moments = matrix_moments = sparse_moments = static_cast<double>(own->states);
  const double sparse = dim * real(config.bigrams) +
                        (config.value_embeddings ? layers * real(config.vocab) * (qkv - queries) / 2 : 0);
  const double state =
      trained * (matrices * matrix_moments + tables * table_moments + sparse * sparse_moments) * kWide;
  const double fixed = (matrices + tables) * ((1 + trained) * kWide + kBf16Copy) + sparse * (1 + trained) * kWide +
                       layers * folded_weights * (kWide + kBf16Copy) + state;

  // A block keeps its two inputs, their norms, QKV, attention's output and the hidden values. Backward needs one
  // more.
  const double block = 4 * dim + queries + (config.qk_norm ? 2 : 1) * qkv + ffn_values;
  const double context = real(config.context), vocab = real(config.padded_vocab);
  const double kept = recipe.recompute ? layers * dim + 2 * block : (layers + 1) * block;
  MemoryNeed need{fixed + trained * dim * vocab * kWide, context * kept * sizeof(T), context * vocab * sizeof(T),
                  std::max(real(D::kChunkElements), 256 * vocab) * sizeof(T), state};
  if (!D::kIsHost) {  // A GPU's attention has tiles of scores, and validation cannot use the graph's memory.
    constexpr double kScore = 3 * kWide + 3 * sizeof(T);
    need.fixed += 0x1p25;  // cuBLAS's workspace
    need.per_sequence += context * 2 * block * sizeof(T);
    need.scratch_per_sequence =
        2 * need.scratch_per_sequence + real(config.heads) * std::min(context, 256.0) * context * kScore;
    need.most_scratch = 2 * need.most_scratch + 0x1p26 * kScore;
  }
  return need;
}

}  // namespace gradus::train
