#pragma once

// Checks a new cuDNN plan against the unfused kernel. The inputs are fixed random numbers in the call's own layout,
// so the verdict depends on the shape alone, and a resumed run reaches the same one.

#include <cmath>
#include <vector>

#include "gradus/backend/cuda/attention/attention.hpp"
#include "gradus/backend/cuda/attention/sdpa_dropout.hpp"

namespace gradus::cuda::detail {

/// Uniform in ±bound.
template <Floating T>
struct FillWithNoise {
  T* values;
  float bound;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    values[i] = static_cast<T>((2 * RandomKey{}.uniform(i) - 1) * bound);
  }
};

/// The first sequence, [heads, time, dim], on the host.
template <Floating T>
std::vector<float> download_heads(const Heads<T>& x, const Shape& shape) {
  const Buffer<float> dense(shape.numel());
  copy(shape, Strided<float>{dense.data(), row_major_strides(shape)},
       Strided<const T>{x.data, {x.head_stride, x.time_stride, 1}});
  std::vector<float> values(static_cast<std::size_t>(shape.numel()));
  Stream::instance().download(values.data(), dense.data(), shape.numel() * Index{sizeof(float)});
  return values;
}

/// Whether ‖actual - expected‖ ≤ 2⁻⁵·‖expected‖ in every head. Rounding to bf16 accounts for about 2⁻⁸.
template <Floating T>
bool heads_agree(const Heads<T>& actual, const Heads<T>& expected, const Shape& shape) {
  const std::vector<float> got = download_heads(actual, shape), wanted = download_heads(expected, shape);
  const auto head_size = static_cast<std::size_t>(shape[1] * shape[2]);
  for (std::size_t first = 0; first < got.size(); first += head_size) {
    double squared_error = 0, squared_norm = 0;
    for (std::size_t i = first; i < first + head_size; ++i) {
      if (got[i] == wanted[i] && std::isinf(got[i])) continue;  // The statistics of a query that sees nothing
      const double error = got[i] - wanted[i], value = wanted[i];
      squared_error += error * error;
      squared_norm += value * value;
    }
    if (!(squared_error <= 0x1p-10 * squared_norm)) return false;  // A NaN fails too.
  }
  return true;
}

/// Runs the unfused kernel on one sequence that cuDNN has computed. Names the first result that differs, if any.
template <Floating T>
const char* first_difference(const SdpaCall<T>& fused, const bool* kept) {
  const AttentionProblem<T>& p = fused.p;
  const Shape q_shape{p.heads, p.queries, p.head_dim}, k_shape{p.kv_heads, p.keys, p.head_dim};
  const Buffer<T> like_q(q_shape.numel());
  const auto dense = [&](const Buffer<T>& buffer, const Shape& shape) {
    return Heads<T>{buffer.data(), shape.numel(), shape[1] * shape[2], shape[2]};
  };
  if (fused.grads) {
    const Buffer<T> dk(k_shape.numel()), dv(k_shape.numel());
    const AttentionGradients<T> expected{fused.grads->out, dense(like_q, q_shape), dense(dk, k_shape),
                                         dense(dv, k_shape), nullptr};
    TiledAttention<T>(p, kept).backward(expected);
    if (!heads_agree(fused.grads->q, expected.q, q_shape)) return "gradient of q";
    if (!heads_agree(fused.grads->k, expected.k, k_shape)) return "gradient of k";
    return heads_agree(fused.grads->v, expected.v, k_shape) ? nullptr : "gradient of v";
  }
  const Buffer<LogSum<Wide<T>>> log_sum(p.heads * p.queries);
  AttentionProblem<T> expected = p;
  expected.out = dense(like_q, q_shape);
  expected.log_sum = log_sum.data();
  TiledAttention<T>(expected, kept).forward();
  if (!heads_agree(p.out, expected.out, q_shape)) return "output";
  const auto pairs = [&](LogSum<Wide<T>>* data) {
    return Heads<Wide<T>>{reinterpret_cast<Wide<T>*>(data), 0, 2 * p.queries, 2};
  };
  return heads_agree(pairs(p.log_sum), pairs(expected.log_sum), {p.heads, p.queries, 2}) ? nullptr : "log-sum-exp";
}

/// Fixed limits in place of a call's own: documents of 37 tokens, and now and then a query that sees nothing.
class TrialRanges {
 public:
  template <Floating T>
  TrialRanges(AttentionProblem<T>& p, bool has_mask) : on_device_(2 * p.batch * p.queries) {
    const Index count = p.batch * p.queries;
    std::vector<Index> limits(static_cast<std::size_t>(2 * count));
    for (Index i = 0; i < count; ++i) {
      const Index own = smaller(p.band(i % p.queries).end, i % p.queries + 1);
      limits[i] = larger(own - 1 - i % 37, 0);
      limits[count + i] = i % 53 == 52 ? 0 : p.keys - i % 5;
    }
    Stream::instance().upload(on_device_.data(), limits.data(), 2 * count * Index{sizeof(Index)});
    const auto point_at = [&](const Index* all) {
      p.first_key = has_mask ? all : nullptr;
      p.end_key = has_mask ? all + count : nullptr;
    };
    point_at(limits.data());
    for (Index query = 0; query < p.queries; ++query) of_first_sequence.push_back(p.visible(0, query));
    point_at(on_device_.data());
  }

  std::vector<KeyRange> of_first_sequence;

 private:
  Buffer<Index> on_device_;
};

/// What is wrong with the plan, or an empty string. It overwrites the call's outputs, and waits for the GPU. With
/// dropout, `forward` is the plan whose mask it must have.
template <Floating T>
std::string check_plan(const cudnn::Plan& plan, const cudnn::Plan& forward, const cudnn::Sdpa& sdpa,
                       SdpaCall<T> call) {
  // The inputs are overlapping views of one buffer, scaled so that the scores have a variance of 1.
  constexpr Index kOffset = 128;
  AttentionProblem<T>& p = call.p;
  Index span = 0;
  call.for_each_operand(
      [&](cudnn::Operand operand, const auto& /*x*/) { span = larger(span, sdpa.span(operand)); });
  const Buffer<T> noise(span + 3 * kOffset);
  const float variance = 1 / (p.scale * std::sqrt(static_cast<float>(p.head_dim)));
  for_each(span + 3 * kOffset, FillWithNoise<T>{noise.data(), std::sqrt(3 * variance)});
  p.q.data = noise.data();
  p.k.data = noise.data() + kOffset;
  p.v.data = noise.data() + 2 * kOffset;

  // The plan has no diagonal but 0 and no window but its own. The rest of them is in its mask.
  if (!sdpa.is_causal) p.diagonal = p.keys;
  if (sdpa.window == 0) p.window = 0;
  const TrialRanges ranges(p, sdpa.has_mask);

  std::optional<Buffer<T>> out;
  std::optional<Buffer<LogSum<Wide<T>>>> log_sum;
  if (call.grads) {  // Backward reads the results of a forward pass on the same inputs.
    call.grads->out.data = noise.data() + 3 * kOffset;
    p.out.data = out.emplace(sdpa.span(cudnn::kOut)).data();
    p.log_sum = log_sum.emplace(sdpa.span(cudnn::kStats)).data();
    call.log_sum_stride = p.queries;
  }

  const Index scores = p.heads * p.queries * p.keys;
  const Buffer<bool> kept(sdpa.dropout > 0 ? p.batch * scores : 0);
  const Buffer<Index> counter(1);
  if (sdpa.dropout > 0) {
    map<Index>({1}, Scaled<Index>{0}, Strided<Index>{counter.data(), {1}});
    p.dropout = {sdpa.dropout, {}, counter.data()};
    call.first_score = 0;
    if (std::string error = read_dropout_mask(forward, sdpa, call, kept.data()); !error.empty()) return error;
    if (!keeps_its_share(p, ranges.of_first_sequence, kept.data())) return "cuDNN's dropout keeps another share";
  }
  const auto sequence = [&](Index index) { return call.slice({index, 1}, {0, p.kv_heads}); };
  const auto kept_in = [&](Index index) { return sdpa.dropout > 0 ? kept.data() + index * scores : nullptr; };
  for (Index index = 0; call.grads && index < p.batch; ++index)
    TiledAttention<T>(sequence(index).p, kept_in(index)).forward();

  if (std::string error = call.execute(plan); !error.empty()) return error;
  const char* wrong = first_difference(sequence(0), kept_in(0));
  if (wrong == nullptr && p.batch > 1) wrong = first_difference(sequence(p.batch - 1), kept_in(p.batch - 1));
  return wrong == nullptr ? "" : fmt::format("cuDNN's {} differs from the unfused kernel's", wrong);
}

}  // namespace gradus::cuda::detail
