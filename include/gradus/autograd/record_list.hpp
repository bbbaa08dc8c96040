#pragma once

// Records an op that has any number of inputs, and the sum of two gradients.

#include <algorithm>
#include <vector>

#include "gradus/autograd/record.hpp"

namespace gradus::detail {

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

/// Under `create_graph`, it is an op of the graph.
template <Element T, Device D>
Tensor<T, D> GradNode<T, D>::sum_of_gradients(const Value& a, const Value& b) {
  if (!creates_graph()) return map<T>("backward", Sum{}, a, b);
  return gradus::record("add", map<T>("backward", Sum{}, a, b), inputs(a, b),
                        differentiable([](const auto& dy, auto da, auto db) {
                          da += dy;
                          db += dy;
                        }));
}

}  // namespace gradus::detail
