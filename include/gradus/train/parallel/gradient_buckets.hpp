#pragma once

// All-reduces gradients in buckets, while backward is still running.

#include <vector>

#include "gradus/nn/parameter.hpp"
#include "gradus/ops/creation.hpp"
#include "gradus/train/parallel/nccl.hpp"
#include "gradus/train/parallel/tensor_sums.hpp"

namespace gradus::detail {

/// Adds gradients up over the processes. They are packed into buckets from the last parameter to the first, which
/// is about the order in which backward finds them, and a bucket leaves once it and all before it are full.
template <Device D>
class GradientBuckets {
 public:
  GradientBuckets(const nn::Parameters<float, D>& parameters, train::Processes& processes, Index bucket_bytes)
      : processes_(processes), sums_(processes) {
    Index total = 0;
    for (auto parameter = parameters.rbegin(); parameter != parameters.rend(); ++parameter) {
      slots_.push_back({*parameter, total});
      total += round_up(parameter->value.numel(), 64);
    }
    memory_ = zeros<float, D>({total});
    bucket_size_ = bucket_bytes / Index{sizeof(float)};
  }
  GradientBuckets(const GradientBuckets&) = delete;
  GradientBuckets& operator=(const GradientBuckets&) = delete;
  ~GradientBuckets() { stop_listening(); }

  TensorSums<D>& transport() { return sums_; }

  /// Call it just before the step's last backward pass.
  void listen() {
    for (Slot& slot : slots_) {
      const auto& node = Internals::node(slot.parameter.value);
      if (node == nullptr) {
        pack(slot);
        continue;
      }
      node->hooks.after_accumulation = [this, &slot] {
        pack(slot);
        send_full_buckets();
      };
    }
  }

  /// Afterwards, a parameter has a gradient if it had one in any process.
  void finish() {
    stop_listening();
    std::vector<double> holders;
    for (Slot& slot : slots_) {
      if (!slot.is_packed) pack(slot);
      holders.push_back(slot.had_gradient ? 1 : 0);
    }
    send_full_buckets();
    sums_.finish();
    holders = processes_.sum(holders);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      const auto& node = Internals::node(slots_[i].parameter.value);
      if (holders[i] > 0 && node != nullptr) node->add(place_of(slots_[i]), true);
      slots_[i].is_packed = false;
    }
    packed_ = sent_ = 0;
  }

 private:
  struct Slot {
    nn::Parameter<float, D> parameter;
    Index start;
    bool is_packed = false, had_gradient = false;
  };

  Tensor<float, D> place_of(const Slot& slot) const {
    const auto& value = slot.parameter.value;
    return memory_.slice(0, slot.start, slot.start + value.numel()).reshape(value.shape());
  }

  void pack(Slot& slot) {
    const auto& value = slot.parameter.value;
    require(
        !slot.is_packed, "data_parallel",
        "a gradient must be whole after one backward pass, and '{}' got a second part; call before_last_backward "
        "just before a step's last pass",
        slot.parameter.name);
    slot.is_packed = true;
    slot.had_gradient = value.has_grad();
    if (slot.had_gradient) {
      place_of(slot).copy_(value.grad());
    } else {
      place_of(slot).fill_(0);
    }
    value.zero_grad();
  }

  /// The buckets' bounds depend on the sizes alone, so all processes send the same ones.
  void send_full_buckets() {
    while (packed_ < slots_.size() && slots_[packed_].is_packed) {
      const Index end = ++packed_ < slots_.size() ? slots_[packed_].start : memory_.numel();
      if (end - sent_ < bucket_size_ && packed_ < slots_.size()) continue;
      sums_.start(memory_.slice(0, std::exchange(sent_, end), end));
    }
    sums_.advance();
  }

  void stop_listening() {
    for (const Slot& slot : slots_) {
      if (const auto& node = Internals::node(slot.parameter.value)) node->hooks.after_accumulation = nullptr;
    }
  }

  train::Processes& processes_;
  TensorSums<D> sums_;
  std::vector<Slot> slots_;
  Tensor<float, D> memory_;
  Index bucket_size_, sent_ = 0;
  std::size_t packed_ = 0;
};

}  // namespace gradus::detail
