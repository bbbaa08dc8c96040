#pragma once

// How an op joins the graph, ours or a user's:
//
//   auto y = /* compute without recording */;
//   return record("cube", y, inputs(x), [x = Saved(x)](const auto& dy, auto dx) { dx += dy * 3 * *x * *x; });

#include <array>
#include <tuple>
#include <utility>

#include "gradus/autograd/differentiable.hpp"
#include "gradus/autograd/input_grad.hpp"
#include "gradus/autograd/observe.hpp"
#include "gradus/autograd/saved.hpp"

namespace gradus {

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

}  // namespace gradus
