#pragma once

// Exercise 2: backward for broadcasting and for matmul. dy is the loss's gradient in an op's result.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// Each has the shape of its input.
struct Gradients {
  Floats da, db;
};

/// A tensor of `shape` was broadcast to dy's shape. Returns its gradient.
Floats unbroadcast(const Floats& dy, const Shape& shape);

/// For y = a * b, which broadcasts.
Gradients multiply_backward(const Floats& a, const Floats& b, const Floats& dy);

/// For y = matmul(a, b): [..., m, k] and [..., k, n] give [..., m, n]. The axes in front broadcast.
Gradients matmul_backward(const Floats& a, const Floats& b, const Floats& dy);

}  // namespace gradus::course
