// Saves, loads and scores models on the CPU.

#include "common/instances/files.hpp"

namespace gradus {
GRADUS_FILE_INSTANCES(, Cpu)
}  // namespace gradus
