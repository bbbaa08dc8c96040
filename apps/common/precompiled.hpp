#pragma once

// The headers that most files of the apps include. They are parsed once, as a precompiled header.

#include "common/cli/program.hpp"
#include "common/instances/files.hpp"
#include "gradus/train/session.hpp"
