#pragma once

#include "common/instances/models.hpp"

namespace gradus::testing {

/// A layer with its own dropout and an auxiliary loss, which it reports too.
class Penalised final : public nn::Ffn<float> {
 public:
  Penalised(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init), linear_(config.dim, config.dim, init / "linear"), dropout_(0.3, init / "noise") {
    add(linear_, dropout_);
  }
  Tensor<float> forward(const Tensor<float>& x, const Tensor<float>& /*stream*/) override {
    auto y = dropout_(linear_(x));
    penalty_ = mean(square(y));
    report("penalty", penalty_);
    return y;
  }
  Tensor<float> take_auxiliary_loss() override { return std::exchange(penalty_, {}); }

 private:
  nn::Linear<float> linear_;
  nn::Dropout<float> dropout_;
  Tensor<float> penalty_;
};

}  // namespace gradus::testing
