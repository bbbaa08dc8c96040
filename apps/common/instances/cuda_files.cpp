// Saves, loads and scores models on a GPU. It is built by nvcc, or against the emulator.

#include "common/instances/files.hpp"

namespace gradus {
GRADUS_FILE_INSTANCES(, Cuda)
}  // namespace gradus
