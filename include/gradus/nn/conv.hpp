#pragma once

// Convolution and pooling as layers.

#include <cmath>

#include "gradus/nn/module.hpp"
#include "gradus/ops/conv.hpp"

namespace gradus::nn {

template <class Size>
struct ConvLayerOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  Index groups = 1;
  bool bias = true;
};

/// Use Conv1d or Conv2d. The parameters start uniform in ±1/√(in / groups · taps), as PyTorch's do.
template <class Size, Floating T, Device D>
class Conv : public Module<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

  Conv(Index in, Index out, Size kernel_size, const Init& init, ConvLayerOptions<Size> options = {})
      : Module<T, D>(init),
        weight(initial("weight", weight_shape(in, out, kernel_size, options.groups), init,
                       weight_shape(in, 1, kernel_size, options.groups).numel())),
        bias(options.bias ? initial("bias", {out}, init, weight_shape(in, 1, kernel_size, options.groups).numel())
                          : Weights{}),
        options_{options.stride, options.padding, options.dilation, options.groups} {
    require(out % options.groups == 0, "conv", "groups must divide the output's channels; got {} and {}",
            options.groups, out);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x) const {
    if constexpr (std::same_as<Size, Index>) {
      return conv1d(x, weight, bias, options_);
    } else {
      return conv2d(x, weight, bias, options_);
    }
  }

  const Weights weight;  // [out, in / groups, kernel...]
  const Weights bias;    // [out], or undefined

 private:
  static Shape weight_shape(Index in, Index out, Size kernel_size, Index groups) {
    require(groups >= 1 && in % groups == 0, "conv", "groups must divide the input's channels; got {} and {}",
            groups, in);
    if constexpr (std::same_as<Size, Index>) {
      return {out, in / groups, kernel_size};
    } else {
      return {out, in / groups, kernel_size.y, kernel_size.x};
    }
  }

  Weights initial(const char* name, const Shape& shape, const Init& init, Index fan_in) {
    const double bound = 1 / std::sqrt(static_cast<double>(detail::larger(fan_in, 1)));
    return this->add_parameter({name, (init / name).uniform<Wide<T>, D>(shape, bound)});
  }

  ConvOptions<Size> options_;
};

template <Floating T, Device D = Cpu>
using Conv1d = Conv<Index, T, D>;
template <Floating T, Device D = Cpu>
using Conv2d = Conv<Size2d, T, D>;

struct MaxPool1d {
  Index kernel_size;
  MaxPoolOptions<Index> options{};
  auto operator()(const AnyTensor auto& x) const { return max_pool1d(x, kernel_size, options); }
};
struct MaxPool2d {
  Size2d kernel_size;
  MaxPoolOptions<Size2d> options{};
  auto operator()(const AnyTensor auto& x) const { return max_pool2d(x, kernel_size, options); }
};
struct AvgPool1d {
  Index kernel_size;
  AvgPoolOptions<Index> options{};
  auto operator()(const AnyTensor auto& x) const { return avg_pool1d(x, kernel_size, options); }
};
struct AvgPool2d {
  Size2d kernel_size;
  AvgPoolOptions<Size2d> options{};
  auto operator()(const AnyTensor auto& x) const { return avg_pool2d(x, kernel_size, options); }
};
struct Flatten {
  Index first_axis = 1, last_axis = -1;
  auto operator()(const AnyTensor auto& x) const { return x.flatten(first_axis, last_axis); }
};

}  // namespace gradus::nn
