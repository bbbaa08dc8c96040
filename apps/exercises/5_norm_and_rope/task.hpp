#pragma once

// Exercise 5: RMSNorm and RoPE.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// x / √(mean(x²) + 1e-5) · gain, for each vector along the last axis. The gain is [dim].
Floats rms_norm(const Floats& x, const Floats& gain);

/// x is [..., time, dim], and its first row is at position `start`. At position t, the numbers i and i + dim/2 turn
/// as a point in the plane, by the angle t / 10000^(2i / dim).
Floats rope(const Floats& x, Index start);

}  // namespace gradus::course
