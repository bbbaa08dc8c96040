#pragma once

// Instantiates the table for one GRADUS_ELEMENT on the GPU.

#include "gradus/check/op_table/op_table.hpp"
#include "support/compiled.hpp"

namespace gradus::detail {
template std::vector<OpCase<GRADUS_ELEMENT, Cuda>> op_table();
}  // namespace gradus::detail
