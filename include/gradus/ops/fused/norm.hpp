#pragma once

// Normalisation over the last axis. Parameters have the wide type, and may be undefined.

#include <type_traits>

#include "gradus/kernels/norm.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {
namespace detail {

struct NormForm {
  bool centres;
  double eps;
};

struct MomentsForm {
  double eps;
};

template <bool kCentres, Floating T, Device D>
Tensor<T, D> normalise(const char* op, const Tensor<T, D>& x, const Tensor<Wide<T>, D>& weight,
                       const Tensor<Wide<T>, D>& bias, double eps) {
  using A = Wide<T>;
  const Index rows = row_count(op, x.shape()), width = x.size(-1);
  for (const auto* parameter : {&weight, &bias}) {
    if (!parameter->defined()) continue;
    require(parameter->shape() == Shape{width}, op, "parameters must be as long as the last axis; got {} for {}",
            parameter->shape(), x.shape());
  }
  if (is_unfused()) return forward_through<T>(NormForm{kCentres, eps}, x, weight, bias);
  const auto input = dense(x);
  const auto gain = dense(weight), stats = Tensor<A, D>::empty({rows, 2});
  auto y = Tensor<T, D>::empty(x.shape());
  D::template rows<A>(rows, width,
                      Norm<T, kCentres>{input.data(), data_or_null(gain), data_or_null(dense(bias)),
                                        y.mutable_data(), stats.mutable_data(), width, static_cast<A>(eps)});

  return record(op, std::move(y), inputs(x, weight, bias),
                differentiable([=, input = Saved(input), gain = Saved(gain)](const auto& dy, auto dx, auto dweight,
                                                                             auto dbias) {
                  if (creates_graph())
                    return backward_through(NormForm{kCentres, eps}, dy, Operand{dx, *input},
                                            Operand{dweight, *gain}, Operand{dbias});
                  const auto sums = rows_with_column_sums<A, D>(
                      rows, kCentres ? 2 * width : width,
                      NormBackward<T, kCentres>{input->data(), dense(dy).data(), data_or_null(*gain), stats.data(),
                                                dx.destination(), width});
                  dweight.adopt(sums.slice(0, 0, width));
                  dbias.adopt(sums.slice(0, width, 2 * width));
                }));
}

/// A parameter beside an input of T, which does not take part in deducing T.
template <Floating T, Device D>
using WideParameter = std::type_identity_t<Tensor<Wide<T>, D>>;

}  // namespace detail

/// (x - mean) / √(variance + eps)·weight + bias
template <Floating T, Device D>
Tensor<T, D> layer_norm(const Tensor<T, D>& x, const detail::WideParameter<T, D>& weight = {},
                        const detail::WideParameter<T, D>& bias = {}, double eps = 1e-5) {
  return detail::normalise<true>("layer_norm", x, weight, bias, eps);
}

/// x / √(mean(x²) + eps)·weight
template <Floating T, Device D>
Tensor<T, D> rms_norm(const Tensor<T, D>& x, const detail::WideParameter<T, D>& weight = {}, double eps = 1e-5) {
  return detail::normalise<false>("rms_norm", x, weight, {}, eps);
}

/// [..., dim] gives [..., 2] in the wide type: the mean, and √(biased variance + eps).
template <Floating T, Device D>
Tensor<Wide<T>, D> mean_and_deviation(const Tensor<T, D>& x, double eps = 1e-5) {
  using namespace detail;
  using A = Wide<T>;
  if (is_unfused()) return forward_through<A>(MomentsForm{eps}, x);
  const Index rows = row_count("mean_and_deviation", x.shape()), width = x.size(-1);
  const auto input = dense(x);
  const auto y = Tensor<A, D>::empty(x.shape().with(-1, 2));
  D::template rows<A>(rows, width, RowMoments<T>{input.data(), y.mutable_data(), width, static_cast<A>(eps)});
  return record("mean_and_deviation", y, inputs(x),
                differentiable([=, input = Saved(input), y = Saved(y)](const auto& dy, auto dx) {
                  if (creates_graph()) return backward_through(MomentsForm{eps}, dy, Operand{dx, *input});
                  D::template rows<A>(
                      rows, width,
                      RowMomentsBackward<T>{input->data(), y->data(), dense(dy).data(), dx.destination(), width});
                }));
}

namespace composed {

template <Floating T, Device D>
Tensor<T, D> rms_norm(const Tensor<T, D>& x, const detail::WideParameter<T, D>& weight = {}, double eps = 1e-5) {
  const auto wide = cast<Wide<T>>(x);
  const auto y = wide * rsqrt(mean(square(wide), -1, true) + eps);
  return cast<T>(weight.defined() ? y * weight : y);
}

template <Floating T, Device D>
Tensor<T, D> layer_norm(const Tensor<T, D>& x, const detail::WideParameter<T, D>& weight = {},
                        const detail::WideParameter<T, D>& bias = {}, double eps = 1e-5) {
  const auto wide = cast<Wide<T>>(x);
  const auto y = composed::rms_norm(wide - mean(wide, -1, true), weight, eps);
  return cast<T>(bias.defined() ? y + bias : y);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> mean_and_deviation(const Tensor<T, D>& x, double eps = 1e-5) {
  const auto wide = cast<Wide<T>>(x);
  return stack({mean(wide, -1), sqrt(var(wide, -1, {.correction = 0}) + eps)}, -1);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const NormForm& form, const std::vector<Tensor<A, D>>& x) {
  return form.centres ? composed::layer_norm(x[0], x[1], x[2], form.eps) : composed::rms_norm(x[0], x[1], form.eps);
}

template <std::floating_point A, Device D>
Tensor<A, D> compose(const MomentsForm& form, const std::vector<Tensor<A, D>>& x) {
  return composed::mean_and_deviation(x[0], form.eps);
}

}  // namespace detail
}  // namespace gradus
