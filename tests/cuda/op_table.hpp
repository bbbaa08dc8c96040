#pragma once

// Instantiates the table for one GRADUS_ELEMENT on the GPU.

#include "common/instances/double.hpp"
#include "gradus/check/op_table/op_table.hpp"

namespace gradus::detail {
template std::vector<OpCase<GRADUS_ELEMENT, Cuda>> op_table();
}  // namespace gradus::detail
