// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/15_scaling.md how.

#include "exercises/15_scaling/task.hpp"

namespace gradus::course {

Index steps_for(double flops, double parameters, Index tokens_per_step) { not_written(); }

PowerLaw fit_power_law(const std::vector<double>& x, const std::vector<double>& y) { not_written(); }

std::vector<Run> frontier(const std::vector<Run>& runs) { not_written(); }

Run predict(const std::vector<Run>& runs, double flops) { not_written(); }

}  // namespace gradus::course
