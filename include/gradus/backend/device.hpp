#pragma once

// The Device concept: what a backend must provide.

#include "gradus/backend/problems.hpp"
#include "gradus/core/allocator.hpp"

namespace gradus {
namespace detail {

/// Stands for any functor or kernel in the concept below.
struct AnyKernel {
  template <class... Args>
  GRADUS_HOST_DEVICE float operator()(Args... /*unused*/) const {
    return 0;
  }
};

}  // namespace detail

/// A backend. Every op is written once, over these primitives. Calls may return before the work is done;
/// they take effect in order, and only `download` and `synchronize` wait.
template <class D>
concept Device = requires(Index n, void* bytes, Shape shape, detail::AnyKernel kernel, detail::Strided<float> out,
                          detail::Gemm<bf16, float> product, detail::AttentionProblem<float> attention,
                          detail::AttentionGradients<float> gradients, detail::ScatterAdd<bf16, float> scatter,
                          detail::IndexRange range) {
  { D::kName } -> std::convertible_to<const char*>;
  { D::kIsHost } -> std::convertible_to<bool>;           // Whether host code may touch its memory.
  { D::kChunkElements } -> std::convertible_to<Index>;   // The size of a temporary that keeps the device busy.
  { D::kMayHaveFastBf16 } -> std::convertible_to<bool>;  // Compile-time; `has_fast_bf16` is the run-time answer.
  { D::has_fast_bf16() } -> std::same_as<bool>;
  { D::allocator() } -> std::same_as<CachingAllocator&>;
  D::upload(bytes, bytes, n);
  D::download(bytes, bytes, n);
  D::synchronize();

  D::template map<float>(shape, kernel, out, out);  // out = kernel(inputs...), elementwise in the given type
  D::template rows<float>(n, n, kernel);            // kernel(row, team) for each row of some width
  D::for_each(n, n, kernel);                        // kernel(i) for each i, at some cost each
  D::gemm(product);
  D::scatter_add(scatter);
  D::check_indices(&n, n, range);  // Throws now, or when the host next waits.
  D::attention(attention);
  D::attention_backward(attention, gradients);
};

}  // namespace gradus
