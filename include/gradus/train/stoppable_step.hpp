#pragma once

// Lets an update be abandoned between its passes, as when the process is asked to stop.

#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "gradus/train/trainer.hpp"

namespace gradus::detail {

/// A copy of a model's buffers, such as masks and dropout's counters. Unlike the weights, they change before the
/// optimiser's step.
template <std::floating_point P, Device D>
class BufferSnapshot {
 public:
  explicit BufferSnapshot(const nn::ModuleOf<P, D>& model) : buffers_(model.state()) {
    buffers_.erase(buffers_.begin(), buffers_.begin() + std::ssize(model.parameters()));
    for (const auto& buffer : buffers_)
      std::visit(
          [&](const auto& tensor) {
            copies_.push_back({buffer.name, tensor.detach().clone()});
          },
          buffer.value);
  }

  void restore() const {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      std::visit(
          [&]<Element T>(const Tensor<T, D>& target) { target.copy_(std::get<Tensor<T, D>>(copies_[i].value)); },
          buffers_[i].value);
    }
  }

 private:
  nn::State<P, D> buffers_, copies_;
};

/// `trainer.step(done)`, which asks `should_stop` between its passes, unless a GPU replays them. After a yes it
/// gives nothing, and leaves the state of the last update to be saved.
template <class AnyTrainer>
std::optional<train::StepResult> step_unless(AnyTrainer& trainer, Index done, std::function<bool()> should_stop) {
  if (trainer.replicas.passes == 1 || trainer.replicas.is_replayed) return trainer.step(done);
  struct Stopped {};
  const BufferSnapshot before(trainer.model);
  const ScopedValue<std::function<void()>> asking(trainer.replicas.between_passes, [&] {
    if (should_stop()) throw Stopped{};
  });
  try {
    return trainer.step(done);
  } catch (const Stopped&) {
    before.restore();
    trainer.optimizer.zero_grad();
    return std::nullopt;
  }
}

}  // namespace gradus::detail
