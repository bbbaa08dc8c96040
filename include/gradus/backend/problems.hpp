#pragma once

// What an op hands to a backend: plain pointers, sizes and strides.

#include "gradus/core/layout.hpp"
#include "gradus/core/types.hpp"
#include "gradus/kernels/dropout.hpp"
#include "gradus/kernels/softmax.hpp"

namespace gradus::detail {

/// An operand of a map.
template <class T>
struct Strided {
  T* data;
  Strides strides;
};

/// A batch of matrices, in which the rows or the columns are contiguous.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 1;
  Index batch_stride = 0;

  T* at(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  Matrix from(Index row, Index column) const { return {at(row, column), row_stride, column_stride, batch_stride}; }
  Matrix operator[](Index batch) const { return {data + batch * batch_stride, row_stride, column_stride, 0}; }
  Matrix transposed() const { return {data, column_stride, row_stride, batch_stride}; }
};

/// c = alpha·a·b + beta·addend + bias, summed in the wide type.
template <Floating In, Floating Out>
struct Gemm {
  Index m, n, k;
  Matrix<const In> a;  // [m, k]
  Matrix<const In> b;  // [k, n]
  Matrix<Out> c;       // [m, n], with contiguous rows
  Index batch = 1;
  Wide<In> alpha = 1;
  Wide<In> beta = 1;
  const Out* addend = nullptr;     // Laid out like c. It may be c itself.
  const Wide<In>* bias = nullptr;  // [n]
};

/// Extra work in a Gemm's kernel, for a backend that has `try_gemm`. GELU is the tanh approximation.
template <Floating Out>
struct Epilogue {
  enum Kind {
    kNone,
    kGelu,         // data = the product, laid out like c, and c = gelu(data)
    kGeluBackward  // c = the product·gelu'(data)
  };
  Kind kind = kNone;
  Out* data = nullptr;
};

template <class D, class In, class Out = In>
concept HasEpilogues = requires(Gemm<In, Out> problem, Epilogue<Out> epilogue) { D::try_gemm(problem, epilogue); };

/// [batch, heads, time, last], where the last axis is contiguous unless this is a bias.
template <class T>
struct Heads {
  T* data = nullptr;
  Index batch_stride = 0, head_stride = 0, time_stride = 0, last_stride = 1;

  GRADUS_HOST_DEVICE T* at(Index batch, Index head, Index time) const {
    return data + batch * batch_stride + head * head_stride + time * time_stride;
  }
};

/// The keys [first, end).
struct KeyRange {
  Index first, end;

  GRADUS_HOST_DEVICE Index size() const { return end - first; }
};

/// out = dropout(softmax(cap(scale·q·kᵀ) + bias))·v, over the keys that each query sees
template <Floating T>
struct AttentionProblem {
  Index batch, heads, kv_heads, queries, keys, head_dim;
  Heads<const T> q, k, v;
  Heads<T> out;
  LogSum<Wide<T>>* log_sum;  // [batch, heads, queries]: from it, backward recomputes the probabilities
  Heads<const T> bias;       // [batch, heads, queries, keys], or null
  Wide<T> scale;
  Index diagonal;  // Query i sees the keys up to i + diagonal.
  DropoutMask dropout;
  Index value_dim;
  Index window;                      // If positive, a query sees only the last this many of those keys.
  const Index *first_key, *end_key;  // [batch, queries], or null: further limits
  Wide<T> softcap;                   // If positive, cap(s) = softcap·tanh(s / softcap)
  bool is_training = false;          // Whether there is a backward pass, and so likely many calls of this shape
  /// If not null, forward may draw a dropout mask of its own, and then sets this. The gradients of q, k, v and out
  /// are then laid out as those are.
  bool* has_own_dropout = nullptr;

  /// By the diagonal and the window alone, which the host knows.
  GRADUS_HOST_DEVICE KeyRange band(Index query) const {
    const Index end = query + 1 + diagonal;
    return {window > 0 ? smaller(larger(0, end - window), keys) : 0, smaller(larger(0, end), keys)};
  }
  GRADUS_HOST_DEVICE KeyRange visible(Index b, Index query) const {
    KeyRange range = band(query);
    if (first_key != nullptr) range.first = smaller(larger(range.first, first_key[b * queries + query]), range.end);
    if (end_key != nullptr) range.end = larger(smaller(range.end, end_key[b * queries + query]), range.first);
    return range;
  }
  GRADUS_HOST_DEVICE Index row(Index b, Index head, Index query) const {
    return (b * heads + head) * queries + query;
  }
};

/// All but `out` are overwritten.
template <Floating T>
struct AttentionGradients {
  Heads<const T> out;
  Heads<T> q, k, v;
  T* bias;  // Contiguous [batch, heads, queries, keys] and zero on entry, or null
};

/// table[ids[i]] += rows[i], in the order of i.
template <Floating T, Floating Sum>
struct ScatterAdd {
  const T* rows;
  const Index* ids;
  Sum* table;
  Index count, width, table_rows;
};

/// The rule that every index is in [0, limit) or equals `ignored`.
struct IndexRange {
  static constexpr Index kNothing = std::numeric_limits<Index>::min();
  const char* op;
  Index limit;
  Index ignored = kNothing;
  const char* reason = nullptr;  // In place of the usual message

  GRADUS_HOST_DEVICE bool admits(Index index) const {
    return (index >= 0 && index < limit) || (index == ignored && ignored != kNothing);
  }
  [[noreturn]] void reject(Index index) const {
    if (reason != nullptr) fail(op, "{}", reason);
    fail(op, "indices must be in [0, {}); got {}", limit, index);
  }
};

}  // namespace gradus::detail
