#include "exercises/course/tensors.hpp"

namespace gradus {
GRADUS_COURSE_INSTANCES()
}
