#include "gradcheck/reference.hpp"

namespace gradus::apps {
template Rival rival<float, Cpu>(const CheckRequest&);
template Rival rival<bf16, Cpu>(const CheckRequest&);
}  // namespace gradus::apps
