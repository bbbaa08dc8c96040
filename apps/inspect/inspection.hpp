#pragma once

// What inspect records about a model and a prompt.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/sources/prompter.hpp"
#include "gradus/nn/gpt/config.hpp"
#include "gradus/ops/cast.hpp"

namespace gradus::apps {

/// A tensor's values, in row-major order.
using Numbers = std::vector<float>;

template <Floating T, Device D>
Numbers on_host(const Tensor<T, D>& x) {
  return cast<float>(x.detach()).to_vector();
}

double sum_of_squares(std::span<const float> values);

/// What the flags ask about the prompt.
struct Question {
  std::optional<std::string> prompt, versus, answer, foil;
};

/// One forward and backward pass on a prompt, and the experiments on it.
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
    Numbers queries{}, keys{}, values{};  // [heads or kv_heads, time, head_dim]
    double scale = 0;
    Index window = 0;
    bool changes_scores = false;            // With a bias, a cap or a mask of its own
    Numbers induction{}, previous_token{};  // [heads]
  };

  /// One token's logit at one position, as a sum.
  struct Attribution {
    Index position, id;  // kAverageToken stands for the mean over the vocabulary.
    double logit = 0;
    Numbers parts{};  // The embedding, the last norm's bias, and for each layer: its heads, the rest of attention,
                      // the ffn
  };
  static constexpr Index kAverageToken = -1;

  /// logit(answer) − logit(foil) at the end of `versus`, with one of the prompt's activations in place of its own.
  struct Patching {
    double on_prompt, on_versus;
    std::vector<Numbers> stream, attention, ffn;  // [depths or layers][time]
    std::vector<Numbers> heads;                   // [layers][heads]
  };

  /// Tokenizes the question, and checks it against the limits.
  Inspection(std::string model_name, nn::GptConfig model_config, const Prompter& prompter,
             const Question& question);

  /// The next depth: [time, dim], [time, dim] and [time, vocab].
  void add_stream(const Numbers& stream, const Numbers& gradient, const Numbers& logits);

  /// Unless they were given: the likeliest token after the prompt, and the likeliest other one after `versus`.
  void choose_answer(const Numbers& versus_logits);

  /// Only then is the residual stream known to be a sum of what the layers write, as attribution and patching need.
  bool has_standard_stack() const { return config.stack == "standard"; }

  /// The mean over all tokens but the first.
  double loss() const;

  std::string name;
  nn::GptConfig config;
  data::Tokenizer tokenizer;
  std::vector<Index> ids, versus;
  std::optional<Index> answer, foil;
  std::vector<std::vector<TokenState>> depths;  ///< The embeddings, then each layer's output, or the stack's
  std::vector<Layer> layers;
  std::vector<std::vector<Index>> probes;  ///< Random tokens, twice over, on which the heads are scored
  std::vector<Attribution> attributions;
  std::optional<Patching> patching;
  std::optional<Index> step;  ///< Of a run that has not finished
  std::string curves;         ///< SVG
};

/// The charts of the run that this model folder is part of; nothing if it stands alone.
std::string training_curves(const io::Path& model_folder);

std::string inspection_page(const Inspection& inspection);

}  // namespace gradus::apps
