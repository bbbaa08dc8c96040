#pragma once

// GroupNorm: a LayerNorm over each group of an example's channels, with a gain and a bias for each channel.

#include "gradus/nn/module.hpp"
#include "gradus/ops/fused/norm.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {

/// x is [batch, channels, ...]. `weight` and `bias` are [channels], or undefined.
template <Floating T, Device D>
Tensor<T, D> group_norm(const Tensor<T, D>& x, Index groups, const detail::WideParameter<T, D>& weight = {},
                        const detail::WideParameter<T, D>& bias = {}, double eps = 1e-5) {
  require(x.rank() >= 2 && groups >= 1 && x.size(1) % groups == 0, "group_norm",
          "the input must be [batch, channels, ...], and groups must divide the channels; got {} and {}", x.shape(),
          groups);
  const Index batch = x.size(0), channels = x.size(1), pixels = x.shape().product(2, x.rank());
  const auto column = [&](const Tensor<Wide<T>, D>& given) {
    require(given.shape() == Shape{channels}, "group_norm", "the weight and the bias must be [{}]; got {}",
            channels, given.shape());
    return given.unsqueeze(1);
  };
  auto y = layer_norm(cast<Wide<T>>(x).reshape({batch, groups, channels / groups * pixels}), {}, {}, eps)
               .reshape({batch, channels, pixels});
  if (weight.defined()) y = y * column(weight);
  if (bias.defined()) y = y + column(bias);
  return cast<T>(y).reshape(x.shape());
}

namespace nn {

template <Floating T, Device D = Cpu>
class GroupNorm : public Module<T, D> {
 public:
  GroupNorm(Index groups, Index channels, const Init& init = Init::blank(), double eps = 1e-5)
      : Module<T, D>(init),
        weight(this->add_parameter({"weight", ones<Wide<T>, D>({channels})})),
        bias(this->add_parameter({"bias", zeros<Wide<T>, D>({channels})})),
        groups_(groups),
        eps_(eps) {
    require(groups >= 1 && channels % groups == 0, "group_norm", "groups must divide the channels; got {} and {}",
            groups, channels);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x) const { return group_norm(x, groups_, weight, bias, eps_); }

  const Tensor<Wide<T>, D> weight, bias;

 private:
  Index groups_;
  double eps_;
};

}  // namespace nn
}  // namespace gradus
