#pragma once

// Exercise 13: the training loop, for the GPT of exercise 8.

#include "exercises/8_gpt/task.hpp"

namespace gradus::course {

struct Split {
  Tokens train, validation;
};

struct Plan {
  Index steps, warmup, batch, time;
  double peak_lr, clip;
  Index validate_every;
};

struct Progress {
  Index steps_done;
  double train_loss, validation_loss;
};

/// The last `count` tokens validate, and the rest train.
Split hold_out(const Tokens& tokens, Index count);

/// [batch, time + 1]: each row is consecutive tokens, from a start that rng.below draws. Every start is possible.
Ids draw_batch(const Tokens& tokens, Index batch, Index time, Rng& rng);

/// Steps count from 0. The rate is peak·(step + 1) / warmup at first. From step `warmup` it falls on half a cosine
/// wave, which would reach 0 at step `steps`.
double rate_at(Index step, const Plan& plan);

/// Scales all gradients by one factor, so that their joint Euclidean norm is at most `limit`.
void clip_gradients(const std::vector<Trained>& weights, double limit);

/// The mean loss over consecutive windows of `time` targets each. A last, shorter window is left out.
double mean_loss(const Model& model, const Tokens& tokens, Index time);

/// The root mean square of the stream, after the embedding and after each block.
std::vector<double> stream_sizes(const Model& model, const Ids& ids);

/// Trains as `train_step` does, with your batches, rates and clipping. After every `validate_every` steps it adds a
/// row, with the mean_loss of both parts of the text.
std::vector<Progress> train_model(const Model& model, std::vector<Trained>& weights, const Split& text,
                                  const Plan& plan, Rng& rng);

}  // namespace gradus::course
