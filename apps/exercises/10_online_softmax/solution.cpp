#include "exercises/10_online_softmax/task.hpp"

namespace gradus::course {

Running absorb(const Running& before, const Floats& scores, const Floats& values) {
  const auto largest = maximum(before.maximum, max(scores, -1, true));
  const auto rescale = exp(before.maximum - largest), powers = exp(scores - largest);
  return {largest, before.total * rescale + sum(powers, -1, true),
          before.weighted * rescale + matmul(powers, values)};
}

Floats tiled_attention(const Floats& q, const Floats& k, const Floats& v, Index tile) {
  const Index time = q.size(0), dim = q.size(1);
  Running running = nothing_seen(time, dim);
  for (Index start = 0; start < time; start += tile) {
    const Index end = std::min(start + tile, time);
    const auto scores = matmul(q, k.slice(0, start, end).transpose()) / std::sqrt(dim);
    const auto is_visible = tril(ones<bool>({time, end - start}), -start);
    running = absorb(running, where(is_visible, scores, -kInfinity<float>), v.slice(0, start, end));
  }
  return running.weighted / running.total;
}

}  // namespace gradus::course
