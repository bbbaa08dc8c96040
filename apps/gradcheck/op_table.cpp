// Shared by gradcheck and the tests. The types' tables use many of the same templates, so they are one file.

#include "gradcheck/op_table/op_table.hpp"

#include "common/instances/double.hpp"

namespace gradus::detail {
template std::vector<OpCase<float, Cpu>> op_table();
template std::vector<OpCase<bf16, Cpu>> op_table();
template std::vector<OpCase<double, Cpu>> op_table();
}  // namespace gradus::detail
