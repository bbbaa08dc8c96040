#pragma once

// Tells whether a variant's code has changed, by what it computes. So a new build or a new comment repeats no run.

#include <vector>

#include "gradus/nn/gpt/config.hpp"

namespace gradus::apps {

using Fingerprint = std::vector<double>;

/// A few numbers that depend on the blocks' initial weights, optimiser settings, outputs, auxiliary losses and
/// gradients, on fixed inputs along the schedule. They are computed in f32 on the CPU; if that fails, there are
/// none, and a note says so.
Fingerprint fingerprint_of(const nn::GptConfig& config);

/// Up to the rounding of another machine. An empty fingerprint matches any.
bool is_same_code(const Fingerprint& first, const Fingerprint& second);

}  // namespace gradus::apps
