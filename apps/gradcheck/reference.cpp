#include "gradcheck/reference.hpp"

namespace gradus::apps {
template ComparisonTarget make_target<float, Cpu>(const CheckRequest&);
template ComparisonTarget make_target<bf16, Cpu>(const CheckRequest&);
}  // namespace gradus::apps
