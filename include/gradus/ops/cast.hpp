#pragma once

// Conversions of a tensor's element type and device.

#include "gradus/autograd/autograd.hpp"

namespace gradus {

/// x as another element type; x itself if it has that type. Floating to integer truncates, and ends the graph.
template <Element To, Element From, Device D>
Tensor<To, D> cast(const Tensor<From, D>& x) {
  if constexpr (std::same_as<To, From>) {
    return x;
  } else if constexpr (Floating<To> && Floating<From>) {
    return record("cast", detail::copy_as<To>(x), inputs(x),
                  differentiable([](const auto& dy, auto dx) { dx += cast<From>(dy); }));
  } else {
    return detail::copy_as<To>(x);
  }
}

/// x on another device; x itself if it is there.
template <Device To, Element T, Device From>
Tensor<T, To> to_device(const Tensor<T, From>& x) {
  if constexpr (std::same_as<To, From>) {
    return x;
  } else {
    auto y = Tensor<T, To>::empty(x.shape());
    (From::kIsHost ? To::upload : From::download)(y.mutable_data(), detail::dense(x).data(),
                                                  x.numel() * Index{sizeof(T)});
    return record("to_device", std::move(y), inputs(x),
                  differentiable([](const auto& dy, auto dx) { dx += to_device<From>(dy); }));
  }
}

}  // namespace gradus
