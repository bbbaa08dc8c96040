#pragma once

// A tensor: a block of memory, seen through a shape and strides. autograd/ defines the members that the graph
// needs.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gradus/backend/cpu/cpu.hpp"
#include "gradus/core/layout.hpp"
#include "gradus/tensor/owning_span.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
class GradNode;  // autograd/node.hpp

struct Internals;

}  // namespace detail

struct BackwardOptions {
  bool retain_graph = false;  ///< Keep saved tensors, so that backward can run again.
};

/// An n-dimensional array, and a handle to it: copies of a Tensor are the same tensor, and `const` protects the
/// handle and not the values. Use `clone` for new values.
template <Element T, Device D = Cpu>
class Tensor {
 public:
  using value_type = T;
  using device_type = D;

  /// An undefined tensor, as for a missing bias or gradient.
  Tensor() = default;
  // Inlined, the reference counting would be much of a program's code and of its compile time.
  [[gnu::noinline]] ~Tensor() = default;
  [[gnu::noinline]] Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;

  /// As in Python, `a = b` points the variable at b, and `x[0] = b` writes into x. `w.grad() = g` is `set_grad`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  Tensor operator=(const Tensor& source) &&;
  Tensor operator=(Scalar auto value) &&;

  /// Uninitialised.
  static Tensor empty(const Shape& shape);
  /// A copy of `values`, in row-major order.
  static Tensor from(const Shape& shape, std::span<const T> values);
  static Tensor from(const Shape& shape, std::initializer_list<T> values) {
    return from(shape, std::span<const T>(values.begin(), values.size()));
  }
  /// A view of memory on this device, which must outlive the tensor and any graph that uses it.
  static Tensor borrow(const Shape& shape, std::span<T> values);

  bool defined() const { return impl_ != nullptr; }
  explicit operator bool() const = delete;  // `if (a == b)` must not compile; use item() or defined().

  const Shape& shape() const& { return impl().shape; }
  const Strides& strides() const& { return impl().strides; }
  int rank() const { return shape().rank(); }
  Index size(Index axis) const { return shape()[detail::checked_axis("size", axis, shape())]; }
  Index numel() const { return shape().numel(); }
  bool is_contiguous() const { return detail::is_row_major(shape(), strides()); }

  // Data. `mutable_data` and `mutable_span` bump the version, so call them again for each later write.
  const T* data() const;
  T* mutable_data() const;
  std::span<const T> span() const& requires(D::kIsHost) { return {data(), contiguous_size()}; }
  std::span<T> mutable_span() const& requires(D::kIsHost) { return {mutable_data(), contiguous_size()}; }
  Index version() const { return impl().storage->version; }
  T item() const;
  T at(const Shape& position) const;
  std::vector<T> to_vector() const;
  /// In place, broadcasting and converting. No gradient flows through it.
  template <Element From>
  const Tensor& copy_(const Tensor<From, D>& source) const&;
  const Tensor& fill_(Scalar auto value) const&;

  // Views share memory with this tensor. `reshape`, `flatten` and `contiguous` copy only when they must.
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(Index first_axis = 0, Index last_axis = -1) const;
  Tensor unsqueeze(Index axis) const;
  Tensor squeeze(Index axis) const;
  Tensor permute(const Shape& order) const;
  Tensor transpose(Index first_axis = -2, Index second_axis = -1) const;
  /// As Python's [start:stop:step] on one axis.
  Tensor slice(Index axis, Index start, Index stop, Index step = 1) const;
  Tensor select(Index axis, Index index) const;
  Tensor operator[](Index index) const { return select(0, index); }
  /// A copy of what an index tensor or a mask selects. It needs gradus/ops/indexing.hpp.
  template <Element I>
  Tensor operator[](const Tensor<I, D>& selection) const {
    static_assert(
        requires { index(*this, selection); }, "include <gradus/ops/indexing.hpp>, and index with Index or bool");
    return index(*this, selection);
  }
  Tensor contiguous() const { return is_contiguous() ? *this : clone(); }
  Tensor clone() const;

  // Autograd
  Tensor requires_grad(bool enabled = true) const requires Floating<T>;
  bool needs_grad() const { return defined() && impl_->node != nullptr; }
  bool is_leaf() const { return !needs_grad() || impl_->node->is_leaf(); }
  /// The same memory, outside the graph.
  Tensor detach() const { return view(shape(), strides(), 0); }
  void backward(BackwardOptions options = {}) const requires Floating<T>;
  void backward(const Tensor& gradient, BackwardOptions options = {}) const requires Floating<T>;
  bool has_grad() const { return needs_grad() && impl_->node->gradient.defined(); }
  Tensor grad() const requires Floating<T>;
  /// Makes a copy of `gradient` the gradient, whether there is one or not. An undefined one drops it.
  void set_grad(const Tensor& gradient) const requires Floating<T>;
  /// Drops the gradient; the next backward writes a new one.
  void zero_grad() const;
  /// Keeps the gradient of a tensor that is not a leaf.
  Tensor retain_grad() const requires Floating<T>;
  /// `hook(gradient)` runs when a pass has the whole gradient. It may return a replacement. Returns an id.
  template <std::copy_constructible Hook>
  Index register_hook(Hook hook) const requires Floating<T>;
  void remove_hook(Index id) const requires Floating<T>;

  /// Whether two handles are the same tensor.
  bool is(const Tensor& other) const { return impl_ == other.impl_; }

  // A reference into a temporary would dangle, as in `for (float x : (a + b).span())`. These own their results.
  const Shape shape() const&& { return shape(); }
  const Strides strides() const&& { return strides(); }
  detail::OwningSpan<const T> span() const&& requires(D::kIsHost) { return {span(), impl_->storage}; }
  detail::OwningSpan<T> mutable_span() const&& requires(D::kIsHost) { return {mutable_span(), impl_->storage}; }
  template <Element From>
  Tensor copy_(const Tensor<From, D>& source) const&& {
    return copy_(source);
  }
  Tensor fill_(Scalar auto value) const&& { return fill_(value); }

 private:
  friend struct detail::Internals;

  struct Impl {
    std::shared_ptr<detail::Storage> storage;
    Index offset;
    Shape shape;
    Strides strides;
    std::shared_ptr<detail::GradNode<T, D>> node{};         // Its place in the graph; null if it needs no gradient
    std::shared_ptr<detail::GradNode<T, D>> frozen_node{};  // Earlier graphs may still refer to it.
    std::weak_ptr<detail::GradNode<T, D>> gradient_of{};    // Set by `grad`
    std::shared_ptr<Impl> substitute{};                     // What a parameter stands for in nn::functional_call
  };

  Tensor(std::shared_ptr<detail::Storage> storage, Index offset, const Shape& shape, const Strides& strides);

  Impl& impl() const {
    require(defined(), "tensor", "the tensor must be defined; got a default-constructed one");
    return *impl_;
  }
  Tensor view(const Shape& shape, const Strides& strides, Index shift) const {
    return {impl().storage, impl().offset + shift, shape, strides};
  }
  std::size_t contiguous_size() const;
  detail::GradNode<T, D>& node(const char* op) const;

  std::shared_ptr<Impl> impl_;
};

}  // namespace gradus
