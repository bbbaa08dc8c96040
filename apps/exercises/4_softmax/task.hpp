#pragma once

// Exercise 4: softmax and cross-entropy, from ops such as exp, log, sum and max.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// Along the last axis. A logit may be huge, or −∞.
Floats softmax(const Floats& logits);

/// The mean over the rows of −ln p(target), as a tensor with no axes. Logits are [rows, classes], and targets
/// [rows].
Floats cross_entropy(const Floats& logits, const Ids& targets);

/// The gradient of that loss in the logits, from its formula.
Floats cross_entropy_gradient(const Floats& logits, const Ids& targets);

}  // namespace gradus::course
