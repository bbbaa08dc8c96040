#pragma once

// Forwards to the header that defines `cuda::Quad`.

#include "gradus/backend/cuda/pack.hpp"
