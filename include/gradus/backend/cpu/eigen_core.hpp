#pragma once

// Include Eigen through this file: its own kernels call intrinsics too.

#include "gradus/backend/cpu/intrinsic_warnings.hpp"

GRADUS_BEGIN_INTRINSICS
#include <Eigen/Core>
GRADUS_END_INTRINSICS
