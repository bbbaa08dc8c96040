// The op table of one GRADUS_ELEMENT with all its kernels, for builds that cannot share the apps' objects.

#include "gradcheck/op_table/op_table.hpp"

#include "awkward_numbers/arrays.hpp"

namespace gradus::detail {
template std::vector<OpCase<GRADUS_ELEMENT, testing::Tested>> op_table();
}  // namespace gradus::detail
