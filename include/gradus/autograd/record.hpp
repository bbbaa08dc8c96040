#pragma once

// How an op joins the graph, ours or a user's:
//
//   auto y = /* compute without recording */;
//   return record("cube", y, inputs(x), [x = Saved(x)](const auto& dy, auto dx) { dx += dy * 3 * *x * *x; });

#include <array>
#include <tuple>
#include <utility>

#include "gradus/autograd/backward.hpp"

namespace gradus {

/// A tensor kept for backward. Reading it after its values have changed is an error.
template <Element T, Device D>
class Saved {
 public:
  Saved() = default;
  explicit Saved(Tensor<T, D> tensor)
      : tensor_(std::move(tensor)), version_(tensor_.defined() ? tensor_.version() : 0) {
    detail::Internals::resolve(tensor_);
  }

  const Tensor<T, D>& operator*() const {
    if (tensor_.defined() && tensor_.version() != version_) {
      fail(detail::autograd_state().running_op,
           "a tensor of shape {} that backward needs was changed in place after the forward pass", tensor_.shape());
    }
    return tensor_;
  }
  const Tensor<T, D>* operator->() const { return &**this; }

 private:
  Tensor<T, D> tensor_;
  Index version_ = 0;
};

/// The tensors that an op's result depends on. Undefined ones are allowed. It holds references, so call
/// it among the arguments of `record`.
template <Element... T, Device... D>
std::tuple<const Tensor<T, D>&...> inputs(const Tensor<T, D>&... tensors) {
  return {tensors...};
}

/// Whether an op on these tensors would be recorded, and so whether anything needs saving.
template <Element... T, Device... D>
bool will_record(const Tensor<T, D>&... tensors) {
  return is_grad_enabled() && (tensors.needs_grad() || ...);
}

namespace detail {

template <class Backward>
struct Differentiable : Backward {};

template <class Backward>
inline constexpr bool kIsDifferentiable = false;
template <class Backward>
inline constexpr bool kIsDifferentiable<Differentiable<Backward>> = true;

}  // namespace detail

/// Marks a backward function that is made of tensor ops on its gradient and on the op's saved inputs, so that
/// `grad` can record it for a higher derivative. A saved result, or anything else made outside the graph, counts as
/// constant.
template <class Backward>
detail::Differentiable<Backward> differentiable(Backward backward) {
  return {std::move(backward)};
}

namespace detail {

template <Element T, Device D>
[[gnu::noinline]] void add_input(Record& record, const Tensor<T, D>& x, std::size_t count) {
  record.inputs.reserve(count);
  record.inputs.push_back(x.needs_grad() ? Internals::node(x) : nullptr);
  if (x.needs_grad() || !x.defined()) return;
  record.frozen_shapes.resize(count);
  record.frozen_shapes[record.inputs.size() - 1] = x.shape();
}

/// `backward(gradient, record)`
template <Floating T, Device D, class Backward>
struct Closure final : Record {
  explicit Closure(Backward function) : backward(std::move(function)) {}
  void propagate(Node& output) override { backward(static_cast<GradNode<T, D>&>(output).take(), *this); }

  Backward backward;
};

template <Floating T, Device D>
[[gnu::noinline]] Tensor<T, D> attach(const char* op, Tensor<T, D> result,
                                      std::unique_ptr<Record, DeleteRecord> closure) {
  // If the closure saved the result, the node must go on another handle, or the two would keep each other alive.
  if (!Internals::is_only_handle(result)) result = result.detach();
  Internals::node(result) = std::make_shared<GradNode<T, D>>(op, result.shape());
  Internals::node(result)->record = std::move(closure);
  return result;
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

/// `record` for any number of inputs of one type: `backward(gradient, grads)` gets a vector.
template <Element T, Device D, class Backward>
Tensor<T, D> record_list(const char* op, Tensor<T, D> result, const std::vector<Tensor<T, D>>& list,
                         Backward backward) {
  if constexpr (Floating<T>) {
    if (std::any_of(list.begin(), list.end(), [](const auto& x) { return will_record(x); })) {
      auto run = [backward = std::move(backward)](const Tensor<T, D>& gradient, const Record& self) {
        std::vector<Grad<T, D>> grads;
        grads.reserve(self.inputs.size());
        for (std::size_t input = 0; input < self.inputs.size(); ++input) grads.emplace_back(self, input);
        backward(gradient, grads);
      };
      std::unique_ptr<Record, DeleteRecord> closure(new Closure<T, D, decltype(run)>(std::move(run)));
      closure->is_differentiable = kIsDifferentiable<Backward>;
      for (const auto& x : list) add_input(*closure, x, list.size());
      result = attach(op, std::move(result), std::move(closure));
    }
    if (autograd_state().observer != nullptr) {
      std::vector<ErasedTensor> sources(list.size());
      std::transform(list.begin(), list.end(), sources.begin(), erased<T, D>);
      observe_list(op, result, sources);
    }
  }
  return result;
}

template <class... Grads, class Backward, class Gradient, std::size_t... kInput>
void call_with_grads(Backward& backward, Gradient&& gradient, const Record& self,
                     std::index_sequence<kInput...> /*inputs*/) {
  backward(std::forward<Gradient>(gradient), Grads(self, kInput)...);
}

}  // namespace detail

/// Returns `result` as the output of `op`, a string that outlives the graph. During backward,
/// `backward(gradient, Grad...)` gets the result's gradient, which it must not change, and one Grad for each input.
template <Element T, Device D, Element... In, Device... InDevice, class Backward>
Tensor<T, D> record(const char* op, Tensor<T, D> result, std::tuple<const Tensor<In, InDevice>&...> sources,
                    Backward backward) {
  if constexpr (Floating<T>) {
    if (std::apply([](const auto&... x) { return will_record(x...); }, sources)) {
      auto run = [backward = std::move(backward)](Tensor<T, D> gradient, const detail::Record& self) mutable {
        detail::call_with_grads<Grad<In, InDevice>...>(backward, std::move(gradient), self,
                                                       std::index_sequence_for<In...>{});
      };
      std::unique_ptr<detail::Record, detail::DeleteRecord> closure(
          new detail::Closure<T, D, decltype(run)>(std::move(run)));
      closure->is_differentiable = detail::kIsDifferentiable<Backward>;
      std::apply([&](const auto&... x) { (detail::add_input(*closure, x, sizeof...(x)), ...); }, sources);
      result = detail::attach(op, std::move(result), std::move(closure));
    }
    if (detail::autograd_state().observer != nullptr) detail::observe(op, result, sources);
  }
  return result;
}

template <Element T, Device D>
Tensor<T, D> detail::recorded_sum(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("add", map<T>("backward", Sum{}, a, b), inputs(a, b),
                differentiable([](const auto& dy, auto da, auto db) {
                  da += dy;
                  db += dy;
                }));
}

}  // namespace gradus
