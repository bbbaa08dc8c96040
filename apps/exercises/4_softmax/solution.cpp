#include "exercises/4_softmax/task.hpp"

namespace gradus::course {

Floats softmax(const Floats& logits) {
  const auto powers = exp(logits - max(logits.detach(), -1, true));  // The shift cancels, so it needs no gradient.
  return powers / sum(powers, -1, true);
}

Floats cross_entropy(const Floats& logits, const Ids& targets) {
  const auto shifted = logits - max(logits.detach(), -1, true);
  return mean(log(sum(exp(shifted), -1, true)) - gather(shifted, -1, targets.unsqueeze(-1)));
}

Floats cross_entropy_gradient(const Floats& logits, const Ids& targets) {
  const auto one_hot = cast<float>(targets.unsqueeze(-1) == arange<Index>(logits.size(-1)));
  return (softmax(logits) - one_hot) / logits.size(0);
}

}  // namespace gradus::course
