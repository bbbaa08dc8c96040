#pragma once

// Lets an update be abandoned between its passes, as when the process is asked to stop.

#include <utility>
#include <variant>
#include <vector>

#include "gradus/nn/module.hpp"

namespace gradus::detail {

/// A copy of a model's buffers, such as masks and dropout's counters. Unlike the weights, they change before the
/// optimiser's step.
template <std::floating_point P, Device D>
class BufferSnapshot {
 public:
  explicit BufferSnapshot(const nn::ModuleOf<P, D>& model) : buffers_(model.state()) {
    buffers_.erase(buffers_.begin(), buffers_.begin() + std::ssize(model.parameters()));
    for (const auto& buffer : buffers_) {
      std::visit(
          [&]<Element T>(const Tensor<T, D>& tensor) {
            copies_.push_back({buffer.name, Tensor<T, D>::empty(tensor.shape())});
          },
          buffer.value);
    }
  }

  void take() const { copy(buffers_, copies_); }
  void restore() const { copy(copies_, buffers_); }

 private:
  static void copy(const nn::State<P, D>& from, const nn::State<P, D>& to) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      std::visit(
          [&]<Element T>(const Tensor<T, D>& target) { target.copy_(std::get<Tensor<T, D>>(from[i].value)); },
          to[i].value);
    }
  }

  nn::State<P, D> buffers_, copies_;
};

}  // namespace gradus::detail
