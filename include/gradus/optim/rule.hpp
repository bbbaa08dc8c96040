#pragma once

// Turns a user's rule into an optimiser, with groups, clipping, checkpoints and replay. A rule is a struct with a
// field `lr`, which `Optimizer::add_group` takes in place of options. It has one of two forms:
//
//   elementwise:  static constexpr int kStates;  template <Real R> void update(Update<R, kStates>&) const;
//   on tensors:   initial_state(weight), a std::vector of tensors;  void update(TensorUpdate<P, D>&) const;
//
// `update` changes the weight and the state that it is given.

#include <vector>

#include "gradus/ops/where.hpp"
#include "gradus/optim/optimizer.hpp"

namespace gradus {
namespace optim {

/// Some elements of a parameter. R is a number or a vector of them, as in an elementwise op.
template <Real R, int kStates>
struct Update {
  R weight;
  R grad;                                       ///< After clipping
  R lr;                                         ///< With the schedule's factor
  R step;                                       ///< Of this parameter, from 1
  R state[gradus::detail::larger(kStates, 1)];  ///< It starts at 0.
};

/// A whole parameter. `lr` and `step` have no axes; they are tensors so that a replayed step sees them change.
template <std::floating_point P, Device D>
struct TensorUpdate {
  Tensor<P, D> weight, grad, lr, step;
  std::vector<Tensor<P, D>> state;
};

template <class Rule>
concept ElementwiseRule = requires(const Rule rule, Update<double, Rule::kStates> update) {
  rule.lr;
  rule.update(update);
};

template <class Rule>
concept TensorRule = requires(const Rule rule, TensorUpdate<float, Cpu> update) {
  rule.lr;
  rule.initial_state(update.weight);
  rule.update(update);
};

}  // namespace optim

namespace detail {

/// A parameter's states lie one after another in `first`.
template <class UserRule, std::floating_point P>
struct UserUpdate {
  UpdateBatch<P> batch;
  const StepControl* control;
  UserRule rule;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    if (control->is_finite == 0) return;
    const UpdateRow<P> row = batch.row(index);
    const auto lr = static_cast<P>(rule.lr * control->lr_factor), clip = static_cast<P>(control->gradient_scale);
    const auto step = static_cast<P>(*row.entry.steps);
    team.each(row.columns, [&](auto at) {
      using R = decltype(at.column());
      const auto state = [&](int k) { return row.entry.first + k * row.entry.size + row.offset; };
      optim::Update<R, UserRule::kStates> update{
          at.load(row.entry.weights + row.offset), at.load(row.entry.gradient + row.offset) * clip, lr, step, {}};
      for (int k = 0; k != UserRule::kStates; ++k) update.state[k] = at.load(state(k));
      rule.update(update);
      for (int k = 0; k != UserRule::kStates; ++k)
        at.store(state(k), select(row.is_live(at), update.state[k], R(0)));
      row.apply_step(at, P(0), -update.weight);
    });
  }
};

template <optim::ElementwiseRule UserRule>
struct Rule<UserRule> {
  static void check(const UserRule& rule) { check_lr_and_weight_decay("optimizer", rule.lr, 0); }

  template <std::floating_point P, Device D>
  static void prepare(const UserRule& /*rule*/, Slot<P, D>& slot) {
    const auto& value = slot.parameter.value;
    slot.steps = zeros<Index, D>({});
    slot.states = {zeros<P, D>({UserRule::kStates, value.numel()})};
  }

  template <std::floating_point P, Device D>
  static void update(const UserRule& rule, const Slots<P, D>& slots, const StepControl* control) {
    for_each_batch(slots, Access::kUpdate, [&](const UpdateBatch<P>& batch, Index width) {
      D::for_each(batch.count, 1, CountStep<P>{batch, control});
      D::template rows<P>(batch.rows(), width, UserUpdate<UserRule, P>{batch, control, rule});
    });
  }
};

/// Copies what a rule on tensors needs out of the StepControl, and counts the step.
template <std::floating_point P>
struct ReadControl {
  const StepControl* control;
  double lr;
  Index* steps;
  P* numbers;

  GRADUS_HOST_DEVICE void operator()(Index /*only*/) const {
    numbers[0] = static_cast<P>(lr * control->lr_factor);
    numbers[1] = static_cast<P>(*steps + 1);
    numbers[2] = static_cast<P>(control->gradient_scale);
    numbers[3] = static_cast<P>(control->is_finite);
    *steps += control->is_finite != 0 ? 1 : 0;
  }
};

template <optim::TensorRule UserRule>
struct Rule<UserRule> {
  static void check(const UserRule& rule) { check_lr_and_weight_decay("optimizer", rule.lr, 0); }

  template <std::floating_point P, Device D>
  static void prepare(const UserRule& rule, Slot<P, D>& slot) {
    slot.steps = zeros<Index, D>({});
    for (const auto& state : rule.initial_state(slot.parameter.value.detach()))
      slot.states.push_back(state.clone());
  }

  /// The rule works on copies, which are kept only if the step is finite.
  template <std::floating_point P, Device D>
  static void update(const UserRule& rule, const Slots<P, D>& slots, const StepControl* control) {
    const NoGrad no_grad;
    for (const Slot<P, D>* slot : slots) {
      const auto &weight = slot->parameter.value, &live = slot->parameter.live;
      const auto numbers = Tensor<P, D>::empty({4});
      D::for_each(1, 1, ReadControl<P>{control, rule.lr, slot->steps.mutable_data(), numbers.mutable_data()});
      optim::TensorUpdate<P, D> update{weight.clone(), weight.grad() * numbers[2], numbers[0], numbers[1], {}};
      for (const auto& state : slot->states) update.state.push_back(state.clone());
      rule.update(update);

      const auto keep = [&](const Tensor<P, D>& target, const Tensor<P, D>& result, const Tensor<P, D>& applies) {
        require(result.shape() == target.shape(), "optimizer",
                "a rule must keep the shapes of '{}' and its state; got {} for {}", slot->parameter.name,
                result.shape(), target.shape());
        map_into(target, Where{}, applies, result, target);
      };
      keep(weight, update.weight, live.defined() ? live * numbers[3] : numbers[3]);
      for (std::size_t k = 0; k < slot->states.size(); ++k) keep(slot->states[k], update.state.at(k), numbers[3]);
    }
  }
};

}  // namespace detail
}  // namespace gradus
