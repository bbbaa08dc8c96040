// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/4_softmax.md how.

#include "exercises/4_softmax/task.hpp"

namespace gradus::course {

Floats softmax(const Floats& logits) { not_written(); }

Floats cross_entropy(const Floats& logits, const Ids& targets) { not_written(); }

Floats cross_entropy_gradient(const Floats& logits, const Ids& targets) { not_written(); }

}  // namespace gradus::course
