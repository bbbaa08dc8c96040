#pragma once

// The ops that a random program can call. A new one takes a line here and a line in ops.py.

#include <map>
#include <string>
#include <vector>

#include "common/instances/double.hpp"
#include "gradus/all_ops.hpp"

namespace random_programs {

using namespace gradus;

using Value = Tensor<double>;

struct Arguments {
  std::vector<Value> x;
  std::vector<double> numbers;

  Index whole(std::size_t position) const { return static_cast<Index>(numbers.at(position)); }

  Size2d pair(std::size_t first) const { return {whole(first), whole(first + 1)}; }

  /// The numbers as characters.
  std::string text() const { return {numbers.begin(), numbers.end()}; }

  Shape shape() const {
    Shape sizes;
    for (const double size : numbers) sizes.push_back(static_cast<Index>(size));
    return sizes;
  }

  /// The numbers from `first` on.
  Tensor<Index> indices(std::ptrdiff_t first) const {
    const std::vector<Index> list(numbers.begin() + first, numbers.end());
    return Tensor<Index>::from({std::ssize(list)}, list);
  }
};

/// A user's op, which never asks whether an input is frozen.
inline Value own_product(const Value& a, const Value& b) {
  return record("own_product", a.detach() * b.detach(), inputs(a, b),
                [a = Saved(a), b = Saved(b)](const auto& dy, auto da, auto db) {
                  da += detail::sum_to(dy * *b, da.shape());
                  db += detail::sum_to(dy * *a, db.shape());
                });
}

using Op = Value (*)(const Arguments&);

// NOLINTNEXTLINE(bugprone-macro-parentheses): a table's row
#define PROGRAM_OP(name, ...)                                     \
  {                                                               \
    name, [](const Arguments& a) -> Value { return __VA_ARGS__; } \
  }

inline const std::map<std::string, Op> kOps{
    PROGRAM_OP("alias", a.x[0]),
    PROGRAM_OP("detach", a.x[0].detach()),
    PROGRAM_OP("select", a.x[0].select(a.whole(0), a.whole(1))),
    PROGRAM_OP("slice", a.x[0].slice(a.whole(0), a.whole(1), a.whole(2), a.whole(3))),
    PROGRAM_OP("transpose", a.x[0].transpose(a.whole(0), a.whole(1))),
    PROGRAM_OP("permute", a.x[0].permute(a.shape())),
    PROGRAM_OP("unsqueeze", a.x[0].unsqueeze(a.whole(0))),
    PROGRAM_OP("squeeze", a.x[0].squeeze(a.whole(0))),
    PROGRAM_OP("broadcast_to", broadcast_to(a.x[0], a.shape())),
    PROGRAM_OP("reshape", a.x[0].reshape(a.shape())),
    PROGRAM_OP("flatten", a.x[0].flatten()),
    PROGRAM_OP("contiguous", a.x[0].contiguous()),
    PROGRAM_OP("diagonal", diagonal(a.x[0], a.whole(0), a.whole(1), a.whole(2))),
    PROGRAM_OP("chunk", chunk(a.x[0], a.whole(1), a.whole(0)).back()),

    PROGRAM_OP("clone", a.x[0].clone()),
    PROGRAM_OP("neg", -a.x[0]),
    PROGRAM_OP("affine", a.x[0] * a.numbers[0] + a.numbers[1]),
    PROGRAM_OP("square", square(a.x[0])),
    PROGRAM_OP("exp", exp(a.x[0])),
    PROGRAM_OP("log", log(a.x[0])),
    PROGRAM_OP("sqrt", sqrt(a.x[0])),
    PROGRAM_OP("sin", sin(a.x[0])),
    PROGRAM_OP("tanh", tanh(a.x[0])),
    PROGRAM_OP("sigmoid", sigmoid(a.x[0])),
    PROGRAM_OP("silu", silu(a.x[0])),
    PROGRAM_OP("gelu", gelu(a.x[0])),
    PROGRAM_OP("relu", relu(a.x[0])),
    PROGRAM_OP("abs", abs(a.x[0])),
    PROGRAM_OP("tril", tril(a.x[0])),
    PROGRAM_OP("pad", pad(a.x[0], {a.whole(0), a.whole(1)})),

    PROGRAM_OP("add", a.x[0] + a.x[1]),
    PROGRAM_OP("sub", a.x[0] - a.x[1]),
    PROGRAM_OP("mul", a.x[0] * a.x[1]),
    PROGRAM_OP("div", a.x[0] / a.x[1]),
    PROGRAM_OP("maximum", maximum(a.x[0], a.x[1])),
    PROGRAM_OP("where", where(a.x[0] > 0, a.x[0], a.x[1])),
    PROGRAM_OP("own_product", own_product(a.x[0], a.x[1])),
    PROGRAM_OP("mse_loss", mse_loss(a.x[0], a.x[1])),
    PROGRAM_OP("cat", cat(a.x, a.whole(0))),
    PROGRAM_OP("stack", stack(a.x, a.whole(0))),
    PROGRAM_OP("matmul", matmul(a.x[0], a.x[1])),
    PROGRAM_OP("linear", linear(a.x[0], a.x[1], a.x[2], a.x[3])),

    PROGRAM_OP("total", sum(a.x[0])),
    PROGRAM_OP("sum", sum(a.x[0], a.whole(0), a.whole(1) != 0)),
    PROGRAM_OP("mean", mean(a.x[0], a.whole(0), a.whole(1) != 0)),
    PROGRAM_OP("max", max(a.x[0], a.whole(0), a.whole(1) != 0)),
    PROGRAM_OP("logsumexp", logsumexp(a.x[0], a.whole(0), a.whole(1) != 0)),
    PROGRAM_OP("var", var(a.x[0], a.whole(0), {.correction = 0})),
    PROGRAM_OP("cumsum", cumsum(a.x[0], a.whole(0))),
    PROGRAM_OP("sort", sort(a.x[0], a.whole(0)).values),
    PROGRAM_OP("softmax", softmax(a.x[0], a.whole(0))),
    PROGRAM_OP("log_softmax", log_softmax(a.x[0], a.whole(0))),
    PROGRAM_OP("index_select", index_select(a.x[0], a.whole(0), a.indices(1))),
    PROGRAM_OP("layer_norm", layer_norm(a.x[0], a.x[1], a.x[2], 0.1)),
    PROGRAM_OP("rms_norm", rms_norm(a.x[0], a.x[1], 0.1)),
    PROGRAM_OP("cross_entropy", cross_entropy(a.x[0], a.indices(0))),
    PROGRAM_OP("linear_cross_entropy", linear_cross_entropy(a.x[0], a.x[1], a.indices(0))),
    PROGRAM_OP("attention", attention(a.x[0].unsqueeze(0), a.x[1].unsqueeze(0), a.x[2].unsqueeze(0),
                                      {.causal = a.whole(0) != 0})[0]),
    PROGRAM_OP("window_attention", attention(a.x[0].unsqueeze(0), a.x[1].unsqueeze(0), a.x[2].unsqueeze(0),
                                             {.causal = true, .window = a.whole(0), .softcap = a.numbers[1]})[0]),

    PROGRAM_OP("einsum", einsum(a.text(), a.x[0], a.x[1])),
    PROGRAM_OP("outer", outer(a.x[0], a.x[1])),
    PROGRAM_OP("index", a.x[0][a.indices(0)]),
    PROGRAM_OP("index_by_mask", a.x[0][a.x[0] > 0]),
    PROGRAM_OP("index_put", index_put(a.x[0], {a.indices(1)}, a.x[1], a.whole(0) != 0)),
    PROGRAM_OP("scatter", scatter(a.x[0], a.whole(0), a.indices(1).reshape(a.x[1].shape()), a.x[1])),
    PROGRAM_OP("scatter_add", scatter_add(a.x[0], a.whole(0), a.indices(1).reshape(a.x[1].shape()), a.x[1])),
    PROGRAM_OP("flip", flip(a.x[0], a.whole(0))),
    PROGRAM_OP("roll", roll(a.x[0], a.whole(1), a.whole(0))),
    PROGRAM_OP("repeat", repeat(a.x[0], a.shape())),
    PROGRAM_OP("repeat_interleave", repeat_interleave(a.x[0], a.indices(1), a.whole(0))),
    PROGRAM_OP("cumprod", cumprod(a.x[0], a.whole(0))),
    PROGRAM_OP("prod", prod(a.x[0], a.whole(0), a.whole(1) != 0)),
    PROGRAM_OP("linear_recurrence", linear_recurrence(a.x[1], a.x[0], a.whole(0), a.x[2])),
    PROGRAM_OP("conv1d", conv1d(a.x[0], a.x[1], a.x[2], {a.whole(0), a.whole(1), a.whole(2), a.whole(3)})),
    PROGRAM_OP("conv2d", conv2d(a.x[0], a.x[1], a.x[2], {a.pair(0), a.pair(2), a.pair(4), a.whole(6)})),
    PROGRAM_OP("max_pool1d", max_pool1d(a.x[0], a.whole(0), {a.whole(1), a.whole(2), 1, a.whole(3) != 0})),
    PROGRAM_OP("max_pool2d", max_pool2d(a.x[0], a.pair(0), {a.pair(2), a.pair(4), 1, a.whole(6) != 0})),
    PROGRAM_OP("avg_pool2d",
               avg_pool2d(a.x[0], a.pair(0), {a.pair(2), a.pair(4), a.whole(6) != 0, a.whole(7) != 0})),
    PROGRAM_OP("nearest", interpolate(a.x[0].unsqueeze(0), a.pair(0))),
    PROGRAM_OP("bilinear",
               interpolate(a.x[0].unsqueeze(0), a.pair(0), {Interpolation::kBilinear, a.whole(2) != 0})),
    PROGRAM_OP("group_norm", group_norm(a.x[0], a.whole(0), a.x[1], a.x[2], 0.1)),
    PROGRAM_OP("smoothed_cross_entropy", smoothed_cross_entropy(a.x[0], a.indices(0), 0.25, {-1, Reduce::kSum})),
    PROGRAM_OP("clamp_min", clamp_min(a.x[0], 0)),
    PROGRAM_OP("remainder", remainder(a.x[0], a.x[1])),
    PROGRAM_OP("soft_cross_entropy", cross_entropy(a.x[0], a.x[1])),
    PROGRAM_OP("kl_div", kl_div(a.x[0], a.x[1], {.reduce = Reduce::kSum, .log_target = true})),
};

#undef PROGRAM_OP

}  // namespace random_programs
