#pragma once

// The output projection and the loss as one op. A language model's logits are its largest tensor, so this computes
// them a chunk of rows at a time and turns each chunk into its gradient at once. They are never stored whole.

#include "gradus/ops/fused/cross_entropy.hpp"
#include "gradus/ops/fused/linear.hpp"

namespace gradus {
namespace detail {

template <Device D>
struct LinearCrossEntropyForm : CrossEntropyForm<D> {
  Index classes;
};

/// Forward has already computed the gradient, so backward only scales it.
template <Floating T, Device D>
void add_scaled(Grad<T, D> target, Tensor<T, D>& saved, const Tensor<Wide<T>, D>& factor) {
  if (!target) return;
  auto gradient = autograd_state().retain_graph ? saved.clone() : std::move(saved);
  const Index width = gradient.size(-1);
  D::template rows<Wide<T>>(row_count("backward", gradient.shape()), width,
                            ScaleUnlessOne<T>{gradient.mutable_data(), factor.data(), width});
  target += std::move(gradient);
}

/// A GPU's fast products need sizes that are multiples of this, which a vocabulary of 50,257 is not.
template <Device D>
inline constexpr Index kGemmMultiple = D::kIsHost ? 1 : 64;

/// The matrix, followed by rows of zeros up to a multiple of kGemmMultiple.
template <Floating T, Device D>
Tensor<T, D> with_padded_rows(const Tensor<T, D>& matrix) {
  const Index rows = matrix.size(0), padded_rows = round_up(rows, kGemmMultiple<D>);
  if (padded_rows == rows) return gemm_ready(matrix);
  const Unobserved scope;
  const auto padded = Tensor<T, D>::empty(matrix.shape().with(0, padded_rows));
  padded.slice(0, 0, rows).copy_(matrix.detach());
  padded.slice(0, rows, padded_rows).fill_(0);
  return padded;
}

/// Each chunk reads the whole weight, so it needs enough rows to amortise that.
template <Device D>
Index rows_in_chunk(Index rows, Index classes) {
  const Index most = larger(D::kChunkElements / larger(classes, 1), 256);
  return smaller(round_up(ceil_div(rows, larger(ceil_div(rows, most), 1)), kGemmMultiple<D>), rows);
}

}  // namespace detail

/// cross_entropy(linear(x, weight), targets). Only the first `classes` rows of the weight count, if that is given:
/// the rest pad a vocabulary. `offsets`, one for each row, are constants that are added to the logits.
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<Wide<T>, D> linear_cross_entropy(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                                        const Tensor<Index, D>& targets, CrossEntropyOptions options = {},
                                        Index classes = -1, const Tensor<Wide<T>, D>& offsets = {}) {
  using namespace detail;
  using A = Wide<T>;
  constexpr const char* kOp = "linear_cross_entropy";
  require(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1), kOp,
          "the input must be [..., dim] and the weight [classes, dim]; got {} and {}", x.shape(), weight.shape());
  require(classes <= weight.size(0), kOp, "the weight must have a row for each of {} classes; got {}", classes,
          weight.shape());
  const Index rows = targets.numel(), dim = x.size(-1);
  if (classes < 0) classes = weight.size(0);
  require(
      !offsets.defined() || (offsets.shape() == Shape{classes} && offsets.is_contiguous() &&
                             !will_record(offsets) && classes == weight.size(0) && classes % kGemmMultiple<D> == 0),
      kOp, "the offsets must be a constant for each row of a weight that needs no padding");
  // Without a reduction, each row's weight is known only in backward.
  if ((options.reduce == Reduce::kNone && will_record(x, weight)) || (offsets.defined() && is_unfused())) {
    const auto bias = offsets.defined() ? cast<W>(offsets) : Tensor<W, D>{};
    return cross_entropy(linear(x, weight, bias).slice(-1, 0, classes), targets, options);
  }

  const auto labels = checked_targets(kOp, x.shape(), classes, targets, options.ignore_index);
  if (is_unfused()) return forward_through<A>(LinearCrossEntropyForm<D>{{labels, options}, classes}, x, weight);
  const auto input = as_rows(x), table = with_padded_rows(read_as<T>(weight));
  const Index padded = table.size(0);
  const auto losses = Tensor<A, D>::empty(targets.shape());
  const auto row_weight =
      options.reduce == Reduce::kMean ? 1 / count_targets<A>(labels, options.ignore_index) : ones<A, D>({});
  Tensor<T, D> dx;
  Tensor<A, D> dweight;
  if (will_record(x)) dx = Tensor<T, D>::empty(x.shape());
  if (will_record(weight)) dweight = rows == 0 ? zeros<A, D>(table.shape()) : Tensor<A, D>::empty(table.shape());

  // Rows that lie a large power of two apart would evict each other from a CPU's cache.
  const Index chunk = rows_in_chunk<D>(rows, padded), stride = round_up(padded, 16) + (padded % 512 == 0 ? 64 : 0);
  const auto logits = Tensor<T, D>::empty({chunk, stride});
  T* const buffer = logits.mutable_data();
  const Matrix<const T> grad_logits{buffer, stride};
  for (Index first = 0; first < rows; first += chunk) {
    const Unobserved scope;
    const Index count = smaller(chunk, rows - first);
    const auto part = as_matrix(input).from(first, 0);
    D::gemm(Gemm<T, T>{count,
                       padded,
                       dim,
                       part,
                       as_matrix(table).transposed(),
                       {buffer, stride},
                       1,
                       1,
                       1,
                       nullptr,
                       data_or_null(offsets)});
    D::template rows<A>(count, classes,
                        CrossEntropy<T>{buffer, labels.data() + first, classes, stride, options.ignore_index,
                                        losses.mutable_data() + first, will_record(x, weight) ? buffer : nullptr,
                                        row_weight.data(), 0});
    if (classes < padded) logits.slice(1, classes, padded).fill_(0);
    if (dx.defined())
      multiply_into<D>(Destination<T>{dx.mutable_data() + first * dim}, count, dim, padded, grad_logits,
                       as_matrix(table));
    if (dweight.defined())
      multiply_into<D>(Destination<A>{dweight.mutable_data(), first > 0}, padded, dim, count,
                       grad_logits.transposed(), part);
  }
  if (dweight.defined()) dweight = Internals::view(dweight, weight.shape(), dweight.strides());  // Less the padding

  auto loss = [&] {
    const Unobserved scope;
    return reduce_losses(losses, labels, options);
  }();
  return record(
      kOp, std::move(loss), inputs(x, weight),
      differentiable([options, classes, has_offsets = offsets.defined(), input = Saved(input),
                      weight = Saved(weight), labels = Saved(labels), saved_dx = std::move(dx),
                      saved_dweight = dweight.defined() ? cast<W>(std::exchange(dweight, {})) : Tensor<W, D>{}](
                         const auto& dloss, auto x_grad, auto weight_grad) mutable {
        require(!has_offsets || !creates_graph(), "linear_cross_entropy",
                "with offsets it has no higher derivative");
        if (creates_graph())
          return backward_through(LinearCrossEntropyForm<D>{{*labels, options}, classes}, dloss,
                                  Operand{x_grad, *input}, Operand{weight_grad, *weight});
        add_scaled(x_grad, saved_dx, dloss);
        add_scaled(weight_grad, saved_dweight, dloss);
      }));
}

namespace composed {

template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<Wide<T>, D> linear_cross_entropy(const Tensor<T, D>& x, const Tensor<W, D>& weight,
                                        const Tensor<Index, D>& targets, CrossEntropyOptions options = {},
                                        Index classes = -1) {
  return composed::cross_entropy(composed::linear(x, classes < 0 ? weight : weight.slice(0, 0, classes)), targets,
                                 options);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const LinearCrossEntropyForm<D>& form, const std::vector<Tensor<A, D>>& x) {
  return composed::linear_cross_entropy(x[0], x[1], form.targets, form.options, form.classes);
}

}  // namespace detail
}  // namespace gradus
