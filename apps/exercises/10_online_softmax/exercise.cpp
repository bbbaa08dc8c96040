// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/10_online_softmax.md how.

#include "exercises/10_online_softmax/task.hpp"

namespace gradus::course {

Running absorb(const Running& before, const Floats& scores, const Floats& values) { not_written(); }

Floats tiled_attention(const Floats& q, const Floats& k, const Floats& v, Index tile) { not_written(); }

}  // namespace gradus::course
