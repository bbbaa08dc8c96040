// Built once for each GRADUS_ELEMENT, and shared by gradcheck and the tests.

#include "gradus/check/op_table/op_table.hpp"

#include "common/instances/double.hpp"

namespace gradus::detail {
template std::vector<OpCase<GRADUS_ELEMENT, Cpu>> op_table();
}  // namespace gradus::detail
