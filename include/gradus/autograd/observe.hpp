#pragma once

// Shows ops, passes and reads to the thread's observer.

#include <array>
#include <tuple>

#include "gradus/autograd/node.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
[[gnu::cold, gnu::noinline]] ErasedTensor erased(const Tensor<T, D>& x);

template <Element T, Device D>
ErasedTensor GradNode<T, D>::accumulated_gradient() const {
  return erased(gradient);
}

template <Element T, Device D>
ErasedTensor erased(const Tensor<T, D>& x) {
  static constexpr ElementAccess kAccess{type_name<T>(), sizeof(T), D::allocator, D::upload, D::download};
  if (!x.defined()) return {};
  return {Internals::storage(x), Internals::offset(x), x.shape(), x.strides(), &kAccess, Internals::node(x).get()};
}

[[gnu::cold, gnu::noinline]] inline void notify_observer(const char* op, std::span<const ErasedTensor> sources,
                                                         ErasedTensor& result) {
  Observer& observer = *autograd_state().observer;
  auto call = std::make_unique<OpCall>(OpCall{op, observer.module, {}, result.shape, observer.calls++});
  for (const ErasedTensor& source : sources) {
    if (source.defined()) call->input_shapes.push_back(source.shape);
  }
  observer.after_forward(*call, sources, result);
  if (result.node != nullptr && result.node->record) result.node->record->call = std::move(call);
}

template <Floating T, Device D>
[[gnu::cold, gnu::noinline]] void observe_list(const char* op, Tensor<T, D>& result,
                                               std::span<const ErasedTensor> sources) {
  ErasedTensor seen = erased(result);
  notify_observer(op, sources, seen);
  if (seen.storage == Internals::storage(result)) return;
  const auto node = Internals::node(result);
  result = Internals::over<T, D>(seen.storage, seen.offset, seen.shape, seen.strides);
  Internals::node(result) = node;
}

template <Floating T, Device D, class... Inputs>
[[gnu::cold, gnu::noinline]] void observe(const char* op, Tensor<T, D>& result,
                                          const std::tuple<const Inputs&...>& sources) {
  std::apply(
      [&](const auto&... x) { observe_list(op, result, std::array<ErasedTensor, sizeof...(x)>{erased(x)...}); },
      sources);
}

[[gnu::cold, gnu::noinline]] inline void finish_observed_pass(Node& node, Observer& observer) {
  const OpCall* call = node.record ? node.record->call.get() : nullptr;
  if (call != nullptr) observer.before_backward(*call, node);
  node.finish_pass();
  if (call != nullptr) observer.after_backward(*call, node);
}

}  // namespace detail

template <Element T, Device D>
T Tensor<T, D>::item() const {
  require(numel() == 1, "item", "the tensor must have one element; got {}", shape());
  T value{};
  D::download(&value, data(), sizeof value);
  if constexpr (std::same_as<T, double>) {
    if (auto* observer = detail::autograd_state().observer) observer->after_read(impl_->storage, value);
  }
  return value;
}

}  // namespace gradus
