#pragma once

// Reads the dropout mask that cuDNN draws, so that the unfused kernel can check a plan with the same one. With q =
// 0 every probability is positive, so with one-hot values an output is 0 just where its key was dropped.

#include <algorithm>
#include <cmath>
#include <vector>

#include "gradus/backend/cuda/attention/sdpa_call.hpp"

namespace gradus::cuda::detail {

/// v[key] has a 1 in column key - first_key, if there is one.
template <Floating T>
struct OneHotValues {
  AttentionProblem<T> p;
  Index first_key;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    const Index key = row % p.keys, head = row / p.keys;
    T* const value = const_cast<T*>(p.v.at(head / p.kv_heads, head % p.kv_heads, key));
    for (Index i = 0; i < p.head_dim; ++i) value[i] = T(key - first_key == i ? 1.0F : 0.0F);
  }
};

template <Floating T>
struct NoteKeptKeys {
  AttentionProblem<T> p;
  Index first_key;
  bool* kept;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    const Index head = row / p.queries;
    const T* const out = p.out.at(head / p.heads, head % p.heads, row % p.queries);
    for (Index i = 0; i < smaller(p.head_dim, p.keys - first_key); ++i)
      kept[row * p.keys + first_key + i] = static_cast<Wide<T>>(out[i]) != 0;
  }
};

/// Fills `kept`, [batch, heads, queries, keys], and overwrites the call's results. Returns what went wrong, if
/// anything.
template <Floating T>
std::string read_dropout_mask(const cudnn::Plan& forward, const cudnn::Sdpa& sdpa, SdpaCall<T> call, bool* kept) {
  AttentionProblem<T>& p = call.p;
  const Index span = larger(sdpa.span(cudnn::kQ), sdpa.span(cudnn::kK));
  const Buffer<T> zeros(span), values(sdpa.span(cudnn::kV));
  clear({span}, Strided<T>{zeros.data(), {1}});
  p.q.data = p.k.data = zeros.data();
  p.v.data = values.data();
  call.grads.reset();
  for (Index first_key = 0; first_key < p.keys; first_key += p.head_dim) {
    for_each(p.batch * p.kv_heads * p.keys, OneHotValues<T>{p, first_key});
    if (std::string error = call.execute(forward); !error.empty()) return error;
    for_each(p.batch * p.heads * p.queries, NoteKeptKeys<T>{p, first_key, kept});
  }
  return "";
}

/// Whether the first head keeps 1 - p of what it sees, to within six deviations. `ranges` is what each query sees.
template <Floating T>
bool keeps_its_share(const AttentionProblem<T>& p, const std::vector<KeyRange>& ranges, const bool* kept) {
  std::vector<char> flags(static_cast<std::size_t>(p.queries * p.keys));
  Stream::instance().download(flags.data(), kept, std::ssize(flags));
  double seen = 0;
  for (const KeyRange& range : ranges) seen += static_cast<double>(range.size());
  const double share = 1 - p.dropout.probability,
               count = static_cast<double>(std::count(flags.begin(), flags.end(), 1));
  return std::abs(count - seen * share) <= 6 * std::sqrt(seen * share * (1 - share));
}

}  // namespace gradus::cuda::detail
