#pragma once

// Instantiates the op tables on the GPU.

#include "common/instances/double.hpp"
#include "gradcheck/op_table/op_table.hpp"

namespace gradus::detail {
template std::vector<OpCase<bf16, Cuda>> op_table();
#ifndef GRADUS_ONLY_BF16
template std::vector<OpCase<float, Cuda>> op_table();
template std::vector<OpCase<double, Cuda>> op_table();
#endif
}  // namespace gradus::detail
