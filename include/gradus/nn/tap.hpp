#pragma once

// How a layer exposes its activations to nn::Activations. Outside Activations::run, a tap costs one branch.

#include <string_view>

#include "gradus/ops/cast.hpp"
#include "gradus/ops/fused/attention.hpp"

namespace gradus {
namespace detail {

template <std::floating_point P, Device D>
class Taps : public Observer {
 public:
  using Value = Tensor<P, D>;

  /// Null unless this thread is inside Activations::run.
  static Taps* current() { return dynamic_cast<Taps*>(autograd_state().observer); }

  virtual bool wants(std::string_view name) const = 0;
  virtual Value visit(std::string_view name, const Value& value) = 0;

  /// Unfused attention that exposes its weights. It is virtual so that only users of nn::Activations compile it.
  virtual Value attend(const Value& q, const Value& k, const Value& v, const AttentionOptions<P, D>& options) = 0;
};

}  // namespace detail

namespace nn {

/// Whether the running module's activation `name` is being captured or replaced. A layer asks before it takes a
/// slower path on which that activation exists.
template <Floating T, Device D>
bool is_tapped(std::string_view name) {
  const auto* taps = detail::Taps<Wide<T>, D>::current();
  return taps != nullptr && taps->wants(name);
}

/// Gives x a name below the running module's. Returns x, or what replaces it.
template <Floating T, Device D>
Tensor<T, D> tap(std::string_view name, const Tensor<T, D>& x) {
  if (!is_tapped<T, D>(name)) return x;
  return cast<T>(detail::Taps<Wide<T>, D>::current()->visit(name, cast<Wide<T>>(x)));
}

/// `attention`, with its weights as the activation "weights". The fused op never materialises them.
template <Floating T, Device D>
Tensor<T, D> tapped_attention(const Tensor<T, D>& q, const Tensor<T, D>& k, const Tensor<T, D>& v,
                              const AttentionOptions<T, D>& options) {
  if (!is_tapped<T, D>("weights")) return attention(q, k, v, options);
  const auto wide = [](const Tensor<T, D>& x) { return x.defined() ? cast<Wide<T>>(x) : Tensor<Wide<T>, D>{}; };
  auto wide_options = detail::without_bias<Wide<T>>(options);
  wide_options.bias = wide(options.bias);
  return cast<T>(detail::Taps<Wide<T>, D>::current()->attend(wide(q), wide(k), wide(v), wide_options));
}

}  // namespace nn

}  // namespace gradus
