#include "exercises/2_backward/task.hpp"

namespace gradus::course {

Floats unbroadcast(const Floats& dy, const Shape& shape) {
  Floats dx = dy;
  while (dx.rank() > shape.rank()) dx = sum(dx, 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) dx = sum(dx, axis, true);
  }
  return dx;
}

Gradients multiply_backward(const Floats& a, const Floats& b, const Floats& dy) {
  return {unbroadcast(dy * b, a.shape()), unbroadcast(dy * a, b.shape())};
}

Gradients matmul_backward(const Floats& a, const Floats& b, const Floats& dy) {
  return {unbroadcast(matmul(dy, b.transpose()), a.shape()), unbroadcast(matmul(a.transpose(), dy), b.shape())};
}

}  // namespace gradus::course
