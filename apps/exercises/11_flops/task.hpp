#pragma once

// Exercise 11: what one training step of exercise 8's model costs, in float and with AdamW.
// A multiplication and an addition are two FLOPs, and only matrix products count.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

struct Sizes {
  Index vocab, layers, dim, hidden, batch, time;
};

Index parameter_count(const Sizes& sizes);

/// The weights, their gradients and AdamW's moments.
Index state_bytes(const Sizes& sizes);

/// Forward and backward, for the weight matrices of all blocks.
Index linear_flops(const Sizes& sizes);

/// Forward and backward, for q·kᵀ and weights·v in all blocks. The mask saves half.
Index attention_flops(const Sizes& sizes);

/// Forward and backward, for the output layer.
Index head_flops(const Sizes& sizes);

/// The bytes that linear_flops' products move, if each reads its two operands and writes its result once. A block
/// has four products: q, k and v are one, and so are gate and up.
Index linear_bytes(const Sizes& sizes);

}  // namespace gradus::course
