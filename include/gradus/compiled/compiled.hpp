#pragma once

// gradus.hpp and the Trainer, for a program that links the .cpp files of this folder and so need not
// compile the common templates again. The CMake target gradus::compiled precompiles it, and includes it in every
// file.

#include "gradus/compiled/list.hpp"

namespace gradus {
GRADUS_FLOAT_INSTANCES(extern)
GRADUS_BF16_INSTANCES(extern)
GRADUS_DERIVATIVE_INSTANCES(extern, float, Cpu)
}  // namespace gradus
