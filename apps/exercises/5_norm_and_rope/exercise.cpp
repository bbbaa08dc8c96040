// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/5_norm_and_rope.md how.

#include "exercises/5_norm_and_rope/task.hpp"

namespace gradus::course {

Floats rms_norm(const Floats& x, const Floats& gain) { not_written(); }

Floats rope(const Floats& x, Index start) { not_written(); }

}  // namespace gradus::course
