// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/1_autograd.md how.

#include <cmath>
#include <map>
#include <set>

#include "exercises/1_autograd/task.hpp"
#include "exercises/course/not_written.hpp"

namespace scalars {

Value multiply(const Value& a, const Value& b) { not_written(); }

Value divide(const Value& a, const Value& b) { not_written(); }

Value exp(const Value& x) { not_written(); }

Value tanh(const Value& x) { not_written(); }

void backward(const Value& output) { not_written(); }

}  // namespace scalars
