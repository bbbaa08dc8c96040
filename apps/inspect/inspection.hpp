#pragma once

// The activations, predictions and gradients that inspect records from one pass.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gradus/data/tokenizer.hpp"
#include "gradus/nn/gpt_config.hpp"

namespace gradus::apps {

/// A tensor's values, in row-major order.
using Numbers = std::vector<float>;

double sum_of_squares(std::span<const float> values);

/// One forward and backward pass on a prompt.
struct Inspection {
  struct Prediction {
    Index id;
    double probability;
  };

  /// The residual stream at one depth and one token.
  struct TokenState {
    double size, gradient;  // Euclidean norms
    std::vector<Prediction> top_predictions;
    double next_loss;  // Of the token that follows; NaN at the last
  };

  /// A variant that lacks a part leaves it empty.
  struct Layer {
    Numbers attention;       // [heads, time, time]
    Numbers branch_weights;  // [time, branches]
    Numbers mask;            // [branches, width]
    double attention_gradient, ffn_gradient;
  };

  /// Tokenizes the prompt, and checks it against the limits.
  Inspection(std::string model_name, nn::GptConfig model_config, data::Tokenizer model_tokenizer,
             const std::optional<std::string>& prompt);

  /// The next depth: [time, dim], [time, dim] and [time, vocab].
  void add_stream(const Numbers& stream, const Numbers& gradient, const Numbers& logits);

  /// The mean over all tokens but the first.
  double loss() const;

  std::string name;
  nn::GptConfig config;
  data::Tokenizer tokenizer;
  std::vector<Index> ids;
  std::vector<std::vector<TokenState>> depths;  ///< The embeddings, then each layer's output
  std::vector<Layer> layers;
  std::optional<Index> step;  ///< Of a run that has not finished
  std::string curves;         ///< SVG
};

/// The charts of the run that this model folder is part of; nothing if it stands alone.
std::string training_curves(const io::Path& model_folder);

std::string inspection_page(const Inspection& inspection);

}  // namespace gradus::apps
