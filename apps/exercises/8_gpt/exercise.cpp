// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/8_gpt.md how.

#include "exercises/8_gpt/task.hpp"

namespace gradus::course {

Floats feed_forward(const Floats& x, const Block& block) { not_written(); }

Floats forward(const Model& model, const Ids& ids) { not_written(); }

float train_step(const Model& model, std::vector<Trained>& weights, const Ids& text, double lr) { not_written(); }

Index sample(const Floats& logits, double temperature, Rng& rng) { not_written(); }

Tokens generate(const Model& model, Tokens prompt, Index count, double temperature, Rng& rng) { not_written(); }

}  // namespace gradus::course
