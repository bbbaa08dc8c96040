// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/12_dsmfn.md how.

#include "exercises/12_dsmfn/task.hpp"

namespace gradus::course {

Floats branches(const Floats& x, const DsmfnWeights& weights) { not_written(); }

Floats branch_weights(const Floats& x, const DsmfnWeights& weights) { not_written(); }

Floats dsmfn(const Floats& x, const DsmfnWeights& weights) { not_written(); }

Interval paired_interval(const std::vector<double>& a, const std::vector<double>& b, double t) { not_written(); }

}  // namespace gradus::course
