// The part of gradus::compiled that computes in bf16.

#include "gradus/compiled/compiled.hpp"

namespace gradus {
GRADUS_BF16_INSTANCES()
}  // namespace gradus
