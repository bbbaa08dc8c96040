#pragma once

// conv1d and conv2d. As in PyTorch they are cross-correlations, and the batch axis may be left out.
// This header brings pooling too.

#include <array>
#include <type_traits>

#include "gradus/ops/fused/linear.hpp"
#include "gradus/ops/pool.hpp"

namespace gradus {

/// `Size` is Index for one axis, and Size2d for two.
template <class Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;  ///< Zeros on both sides
  Size dilation = 1;
  Index groups = 1;
};

using Conv1dOptions = ConvOptions<Index>;
using Conv2dOptions = ConvOptions<Size2d>;

namespace detail {

/// x in a frame of zeros: [..., height, width] with x at (top, left). What does not fit is cut off.
template <Floating T, Device D>
Tensor<T, D> framed(const Tensor<T, D>& x, Index top, Index left, Index height, Index width) {
  auto y = zeros<T, D>(x.shape().with(-2, height).with(-1, width));
  const Index rows = larger(smaller(x.size(-2) + smaller(top, 0), height - larger(top, 0)), 0);
  const Index columns = larger(smaller(x.size(-1) + smaller(left, 0), width - larger(left, 0)), 0);
  const auto part = [&](const Tensor<T, D>& whole, Index row, Index column) {
    return whole.detach()
        .slice(-2, larger(row, 0), larger(row, 0) + rows)
        .slice(-1, larger(column, 0), larger(column, 0) + columns);
  };
  map_into(part(y, top, left), Identity{}, part(x, -top, -left));
  return record("pad", std::move(y), inputs(x), differentiable([=](const auto& dy, auto dx) {
                  dx += framed(dy, -top, -left, dx.shape()[-2], dx.shape()[-1]);
                }));
}

/// Σ outputs·conv(images, weights) is linear in each of the three. Its gradient in one of them, given the other
/// two, is the convolution or one of its gradients. So these three products are closed under differentiation.
template <Floating T, Device D>
struct Convolution {
  using Value = Tensor<T, D>;
  enum Part { kImages, kWeights, kOutputs };

  const char* op;
  Patches patches;
  Index groups;
  std::array<Shape, 3> shapes;  // [in, batch, image], [out, in / groups · taps], [out, batch, outputs]

  /// `a` and `b` are the next two parts after `wanted`, going round.
  Value product(int wanted, const Value& a, const Value& b) const {
    std::array<Value, 3> parts;
    parts[(wanted + 1) % 3] = dense(a);
    parts[(wanted + 2) % 3] = dense(b);
    return record(
        op, compute(wanted, parts), inputs(a, b),
        differentiable([self = *this, wanted, a = Saved(a), b = Saved(b)](const auto& dy, auto da, auto db) {
          if (da) da += self.product((wanted + 1) % 3, *b, dy);
          if (db) db += self.product((wanted + 2) % 3, dy, *a);
        }));
  }

 private:
  /// A few images at a time, so that their columns stay in the cache.
  Value compute(int wanted, const std::array<Value, 3>& parts) const {
    using A = Wide<T>;
    const Index in = shapes[kImages][0], batch = shapes[kImages][1], length = patches.outputs(),
                pitch = batch * length;
    const Index out = shapes[kWeights][0] / groups, depth = shapes[kWeights][1], work = patches.taps() * length;
    const Index chunk = std::clamp<Index>(D::kChunkElements / 4 / larger(in * work, 1), 1, larger(batch, 1));
    const Shape buffer{in * work * chunk};
    const auto columns = wanted == kImages ? Value{} : Value::empty(buffer);
    const auto dcolumns = wanted == kImages ? Tensor<A, D>::empty(buffer) : Tensor<A, D>{};
    const auto result = wanted == kOutputs ? Value::empty(shapes[wanted]) : Value{};
    const auto sums = wanted == kOutputs ? Tensor<A, D>{} : zeros<A, D>(shapes[wanted]);
    const Matrix<const T> weights{data_or_null(parts[kWeights]), larger(depth, 1), 1, out * depth};
    for (Index first = 0; first < batch; first += chunk) {
      const Index count = smaller(chunk, batch - first), width = count * length,
                  start = first * patches.image_size();
      const Matrix<const T> unfolded{data_or_null(columns), width, 1, depth * width};
      const auto outputs = [&] {
        return Matrix<const T>{parts[kOutputs].data() + first * length, pitch, 1, out * pitch};
      };
      if (wanted == kImages) {
        D::gemm(Gemm<T, A>{depth,
                           width,
                           out,
                           weights.transposed(),
                           outputs(),
                           {dcolumns.mutable_data(), width, 1, depth * width},
                           groups});
        D::template rows<A>(in * count, work,
                            Fold<A>{{patches, sums.mutable_data() + start, dcolumns.data(), count, batch}});
        continue;
      }
      D::template rows<A>(
          in * count, work,
          Unfold<T>{{patches, parts[kImages].data() + start, columns.mutable_data(), count, batch}});
      if (wanted == kOutputs) {
        D::gemm(Gemm<T, T>{out,
                           width,
                           depth,
                           weights,
                           unfolded,
                           {result.mutable_data() + first * length, pitch, 1, out * pitch},
                           groups});
      } else {
        D::gemm(Gemm<T, A>{out,
                           depth,
                           width,
                           outputs(),
                           unfolded.transposed(),
                           {sums.mutable_data(), depth, 1, out * depth},
                           groups,
                           1,
                           1,
                           sums.data()});
      }
    }
    return wanted == kOutputs ? result : cast<T>(sums);
  }
};

/// [batch, in, height, width] and [out, in / groups, ...] give [batch, out, rows, columns], with the batch inside.
template <Floating T, Device D>
Tensor<T, D> convolve(const char* op, const Tensor<T, D>& x, const Tensor<T, D>& weight, const Patches& patches,
                      Size2d padding, Index groups) {
  const Index batch = x.size(0), in = x.size(1), out = weight.size(0);
  const Slide &down = patches.y, &across = patches.x;
  const auto padded = framed(x.transpose(0, 1), padding.y, padding.x, down.phase_length() * down.stride,
                             across.phase_length() * across.stride);
  const auto phases =
      padded.reshape({in, batch, down.phase_length(), down.stride, across.phase_length(), across.stride})
          .permute({0, 1, 3, 5, 2, 4});
  const Convolution<T, D> conv{op,
                               patches,
                               groups,
                               {Shape{in, batch, patches.image_size()},
                                {out, in / groups * patches.taps()},
                                {out, batch, patches.outputs()}}};
  const auto y = conv.product(conv.kOutputs, phases.reshape(conv.shapes[0]), weight.reshape(conv.shapes[1]));
  return y.reshape({out, batch, down.outputs, across.outputs}).transpose(0, 1);
}

template <Floating T, Floating W, Device D>
Tensor<T, D> conv(const char* op, const Tensor<T, D>& x, const Tensor<W, D>& weight, const Tensor<W, D>& bias,
                  const Conv2dOptions& o) {
  const Index in = x.size(-3), out = weight.size(0);
  require(o.groups >= 1 && in % o.groups == 0 && out % o.groups == 0 && weight.size(1) == in / o.groups, op,
          "groups must divide the input's and the output's channels, and the weight must read one group; got {} "
          "groups for {} channels, and a weight from {} to {}",
          o.groups, in, weight.size(1), out);
  if (bias.defined()) require(bias.shape() == Shape{out}, op, "the bias must be [{}]; got {}", out, bias.shape());
  const Patches patches{checked_slide(op, x.size(-2), weight.size(2), o.stride.y, o.padding.y, o.dilation.y),
                        checked_slide(op, x.size(-1), weight.size(3), o.stride.x, o.padding.x, o.dilation.x)};
  auto y = convolve(op, x.rank() == 3 ? x.unsqueeze(0) : x, cast<T>(weight), patches, o.padding, o.groups);
  y = bias.defined() ? cast<T>(cast<W>(y) + bias.reshape({out, 1, 1})) : y.contiguous();
  return x.rank() == 3 ? y.squeeze(0) : y;
}

}  // namespace detail

/// [batch, in, height, width] and [out, in / groups, rows, columns] give [batch, out, height', width']. The bias
/// may be undefined. With bf16 inputs the parameters may be float.
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> conv2d(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                    const std::type_identity_t<Tensor<W, D>>& bias = {}, const Conv2dOptions& options = {}) {
  require((x.rank() == 3 || x.rank() == 4) && weight.rank() == 4, "conv2d",
          "the input must be [batch, in, height, width] and the weight [out, in / groups, rows, columns]; got {} "
          "and {}",
          x.shape(), weight.shape());
  return detail::conv("conv2d", x, weight, bias, options);
}

/// [batch, in, time] and [out, in / groups, taps] give [batch, out, time'].
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> conv1d(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                    const std::type_identity_t<Tensor<W, D>>& bias = {}, const Conv1dOptions& options = {}) {
  require((x.rank() == 2 || x.rank() == 3) && weight.rank() == 3, "conv1d",
          "the input must be [batch, in, time] and the weight [out, in / groups, taps]; got {} and {}", x.shape(),
          weight.shape());
  const Conv2dOptions as_2d{{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  return detail::conv("conv1d", x.unsqueeze(-2), weight.unsqueeze(-2), bias, as_2d).squeeze(-2);
}

}  // namespace gradus
