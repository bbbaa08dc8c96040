#pragma once

// The LayerNorm and RMSNorm layers.

#include "gradus/nn/module.hpp"
#include "gradus/ops/fused/norm.hpp"

namespace gradus::nn {

/// LayerNorm if it centres, otherwise RMSNorm. Norms draw no random numbers: an Init only names them.
template <Floating T, Device D = Cpu>
class Norm : public Module<T, D> {
 public:
  Norm(bool centres, Index dim, const Init& init, double eps)
      : Module<T, D>(init),
        weight(this->add_parameter({"weight", ones<Wide<T>, D>({dim})})),
        bias(centres ? this->add_parameter({"bias", zeros<Wide<T>, D>({dim})}) : Tensor<Wide<T>, D>{}),
        eps_(eps) {}

  Tensor<T, D> operator()(const Tensor<T, D>& x) const {
    return bias.defined() ? layer_norm(x, weight, bias, eps_) : rms_norm(x, weight, eps_);
  }

  const Tensor<Wide<T>, D> weight, bias;

 private:
  double eps_;
};

template <Floating T, Device D = Cpu>
struct LayerNorm : Norm<T, D> {
  explicit LayerNorm(Index dim, const Init& init = Init::blank(), double eps = 1e-5)
      : Norm<T, D>(true, dim, init, eps) {}
};

template <Floating T, Device D = Cpu>
struct RmsNorm : Norm<T, D> {
  explicit RmsNorm(Index dim, const Init& init = Init::blank(), double eps = 1e-5)
      : Norm<T, D>(false, dim, init, eps) {}
};

}  // namespace gradus::nn
