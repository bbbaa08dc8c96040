// The part of gradus::compiled that takes higher derivatives, in float and bf16.

#include "gradus/compiled/compiled.hpp"

namespace gradus {
GRADUS_DERIVATIVE_INSTANCES(, float, Cpu)
}  // namespace gradus
