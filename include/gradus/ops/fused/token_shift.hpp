#pragma once

// Token shift, as in RWKV: some channels of each token come from the token before it.

#include <type_traits>

#include "gradus/kernels/token_shift.hpp"
#include "gradus/ops/compare.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/where.hpp"

namespace gradus {
namespace detail {

template <Device D>
struct TokenShiftForm {
  Tensor<bool, D> follows;
};

template <Floating T, Device D>
Tensor<T, D> shift_tokens(const Tensor<T, D>& x, const Saved<Wide<T>, D>& channels, const Saved<bool, D>& follows,
                          bool is_adjoint) {
  auto y = Tensor<T, D>::empty(x.shape());
  D::template rows<Wide<T>>(x.size(0) * x.size(1), channels->numel(),
                            ShiftTokens<T>{dense(x).data(), y.mutable_data(), channels->data(),
                                           data_or_null(*follows), x.size(1), channels->numel(), is_adjoint});
  return record("token_shift", std::move(y), inputs(x), differentiable([=](const auto& dy, auto dx) {
                  dx += shift_tokens(dy, channels, follows, !is_adjoint);
                }));
}

}  // namespace detail

/// x is [batch, time, ...], and `channels` has the shape of one token. Where that is not 0, y[:, t] = x[:, t - 1].
/// A sequence's first token keeps its own values, and so does one where `follows`, [batch, time], is false.
template <Floating T, Device D>
Tensor<T, D> token_shift(const Tensor<T, D>& x, const Tensor<Wide<T>, D>& channels,
                         const std::type_identity_t<Tensor<bool, D>>& follows = {}) {
  require(x.rank() >= 3 && channels.shape() == x.shape().without(0).without(0), "token_shift",
          "the input must be [batch, time, ...] and the channels [...]; got {} and {}", x.shape(),
          channels.shape());
  if (follows.defined())
    require(follows.shape() == Shape{x.size(0), x.size(1)}, "token_shift",
            "follows must be [batch, time]; got {} for {}", follows.shape(), x.shape());
  if (detail::is_unfused()) return detail::forward_through<T>(detail::TokenShiftForm<D>{follows}, x, channels);
  return detail::shift_tokens(x, Saved(detail::dense(channels.detach())), Saved(detail::dense(follows)), false);
}

namespace composed {

template <Floating T, Device D>
Tensor<T, D> token_shift(const Tensor<T, D>& x, const Tensor<Wide<T>, D>& channels,
                         const std::type_identity_t<Tensor<bool, D>>& follows = {}) {
  const auto previous = cat({x.slice(1, 0, 1), x}, 1).slice(1, 0, x.size(1));
  auto takes = channels != 0, links = follows;
  while (links.defined() && links.rank() < x.rank()) links = links.unsqueeze(-1);
  return where(links.defined() ? takes & links : takes, previous, x);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const TokenShiftForm<D>& form, const std::vector<Tensor<A, D>>& x) {
  return composed::token_shift(x[0], x[1], form.follows);
}

}  // namespace detail
}  // namespace gradus
