// The part of gradus::compiled that computes in float.

#include "gradus/compiled/compiled.hpp"

namespace gradus {
GRADUS_FLOAT_INSTANCES()
}  // namespace gradus
