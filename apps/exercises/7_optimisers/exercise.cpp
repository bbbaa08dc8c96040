// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/7_optimisers.md how.

#include "exercises/7_optimisers/task.hpp"

namespace gradus::course {

void adamw_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr) { not_written(); }

Floats orthogonalise(const Floats& matrix) { not_written(); }

void muon_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr) { not_written(); }

}  // namespace gradus::course
