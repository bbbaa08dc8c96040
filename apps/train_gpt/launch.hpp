#pragma once

// Starts a program as one process, or as one of those that mpirun or srun launched.

#include <span>

#include "gradus/core/function_ref.hpp"
#include "gradus/train/parallel/processes.hpp"

namespace gradus::apps {

/// As `guarded`, for a program that mpirun or srun may start. Only the leader prints, and an error in any process
/// ends them all.
int launched(const char* program, std::span<const char* const> arguments,
             detail::FunctionRef<train::Processes&> body);

}  // namespace gradus::apps
