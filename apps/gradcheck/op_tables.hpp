#pragma once

// The CPU's op tables, which op_table.cpp compiles once.

#include "gradcheck/op_table/op_table.hpp"

namespace gradus::detail {
extern template std::vector<OpCase<float, Cpu>> op_table();
extern template std::vector<OpCase<double, Cpu>> op_table();
extern template std::vector<OpCase<bf16, Cpu>> op_table();
}  // namespace gradus::detail
