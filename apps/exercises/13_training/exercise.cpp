// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/13_training.md how.

#include "exercises/13_training/task.hpp"

namespace gradus::course {

Split hold_out(const Tokens& tokens, Index count) { not_written(); }

Ids draw_batch(const Tokens& tokens, Index batch, Index time, Rng& rng) { not_written(); }

double rate_at(Index step, const Plan& plan) { not_written(); }

void clip_gradients(const std::vector<Trained>& weights, double limit) { not_written(); }

double mean_loss(const Model& model, const Tokens& tokens, Index time) { not_written(); }

std::vector<double> stream_sizes(const Model& model, const Ids& ids) { not_written(); }

std::vector<Progress> train_model(const Model& model, std::vector<Trained>& weights, const Split& text,
                                  const Plan& plan, Rng& rng) {
  not_written();
}

}  // namespace gradus::course
