// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/14_gpt2.md how.

#include "exercises/14_gpt2/task.hpp"

namespace gradus::course {

Floats layer_norm(const Floats& x, const Affine& norm) { not_written(); }

Gpt2 load_gpt2(const Checkpoint& file) { not_written(); }

Floats gpt2_forward(const Gpt2& model, Index heads, const Ids& ids) { not_written(); }

}  // namespace gradus::course
