// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/2_backward.md how.

#include "exercises/2_backward/task.hpp"

namespace gradus::course {

Floats unbroadcast(const Floats& dy, const Shape& shape) { not_written(); }

Gradients multiply_backward(const Floats& a, const Floats& b, const Floats& dy) { not_written(); }

Gradients matmul_backward(const Floats& a, const Floats& b, const Floats& dy) { not_written(); }

}  // namespace gradus::course
