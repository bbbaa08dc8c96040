// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/11_flops.md how.

#include "exercises/11_flops/task.hpp"

namespace gradus::course {

Index parameter_count(const Sizes& sizes) { not_written(); }

Index state_bytes(const Sizes& sizes) { not_written(); }

Index linear_flops(const Sizes& sizes) { not_written(); }

Index attention_flops(const Sizes& sizes) { not_written(); }

Index head_flops(const Sizes& sizes) { not_written(); }

Index linear_bytes(const Sizes& sizes) { not_written(); }

}  // namespace gradus::course
