#pragma once

// A pass over a node that someone watches: with hooks, or by retaining its gradient. They must see this pass's
// gradient alone, so that of earlier passes waits aside.

#include <functional>
#include <vector>

#include "gradus/autograd/node.hpp"
#include "gradus/core/host_events.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
struct Hooks {
  bool any() const { return !functions.empty() || after_accumulation || earlier_gradient.defined(); }

  std::vector<std::pair<Index, std::function<Tensor<T, D>(const Tensor<T, D>&)>>> functions;
  Index next_id = 0;
  std::function<void()> after_accumulation;  // Runs once this pass has been added to the earlier ones.
  Tensor<T, D> earlier_gradient;
};

template <Element T, Device D>
void GradNode<T, D>::begin_watched_pass() {
  if (!keeps_gradient()) return clear();
  if ((!is_leaf() || !hooks.functions.empty()) && !hooks.earlier_gradient.defined())
    std::swap(hooks.earlier_gradient, gradient);
}

template <Element T, Device D>
void GradNode<T, D>::finish_watched_pass() {
  if (gradient.defined()) {
    for (const auto& [id, hook] : std::vector(hooks.functions)) {  // A copy, since a hook may remove itself.
      note_host_event();
      // Other nodes may hold the same gradient, and must not see a change in place.
      if (Value replacement = hook(writable()); replacement.defined()) {
        gradient = {};
        add(std::move(replacement), false);
        writable();
      }
    }
    owns_gradient_ = owns_gradient_ && is_leaf() && hooks.functions.empty();
    if (record) record->propagate(*this);
  }
  if (hooks.earlier_gradient.defined() && is_leaf() && gradient.defined()) {  // In place, as without hooks
    std::swap(hooks.earlier_gradient, gradient);
    owns_gradient_ = true;
  }
  if (hooks.earlier_gradient.defined()) add(std::exchange(hooks.earlier_gradient, {}), true);
  if (keeps_gradient() && gradient.defined()) writable();
  if (hooks.after_accumulation) hooks.after_accumulation();
}

template <Element T, Device D>
void GradNode<T, D>::swap_gradient(std::shared_ptr<Node>& other) {
  if (!other) other = std::make_shared<GradNode>(op, shape);
  auto& that = static_cast<GradNode&>(*other);
  std::swap(gradient, that.gradient);
  std::swap(owns_gradient_, that.owns_gradient_);
  std::swap(hooks.earlier_gradient, that.hooks.earlier_gradient);
  std::swap(hooks.after_accumulation, that.hooks.after_accumulation);
}

}  // namespace detail

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::retain_grad() const requires Floating<T> {
  node("retain_grad").is_retained = true;
  return *this;
}

template <Element T, Device D>
template <std::copy_constructible Hook>
Index Tensor<T, D>::register_hook(Hook hook) const requires Floating<T> {
  auto& target = node("register_hook");
  if (target.created_at < detail::autograd_state().rerun_start)
    return target.hooks.next_id++;  // The first run added it.
  ++detail::hook_changes();
  target.hooks.functions.emplace_back(target.hooks.next_id,
                                      [hook = std::move(hook)](const Tensor& gradient) mutable -> Tensor {
                                        if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
                                          hook(gradient);
                                          return {};
                                        } else {
                                          return hook(gradient);
                                        }
                                      });
  return target.hooks.next_id++;
}

template <Element T, Device D>
void Tensor<T, D>::remove_hook(Index id) const requires Floating<T> {
  ++detail::hook_changes();
  std::erase_if(node("remove_hook").hooks.functions, [id](const auto& entry) { return entry.first == id; });
}

}  // namespace gradus
