#include "exercises/5_norm_and_rope/task.hpp"

namespace gradus::course {

Floats rms_norm(const Floats& x, const Floats& gain) { return x * rsqrt(mean(square(x), -1, true) + 1e-5) * gain; }

Floats rope(const Floats& x, Index start) {
  const Index time = x.size(-2), half = x.size(-1) / 2;
  const auto frequency = exp(cast<float>(arange<Index>(half)) * (-std::log(10000.0) / half));
  const auto angle = cast<float>(arange<Index>(start, start + time)).unsqueeze(1) * frequency;  // [time, half]
  const auto a = x.slice(-1, 0, half), b = x.slice(-1, half, 2 * half);
  return cat({a * cos(angle) - b * sin(angle), a * sin(angle) + b * cos(angle)}, -1);
}

}  // namespace gradus::course
