#pragma once

// The base of every optimiser: parameter groups, learning rates, clipping and state.

#include "gradus/optim/adamw_rule.hpp"
#include "gradus/optim/parameter_list.hpp"
#include "gradus/optim/soft_threshold.hpp"

namespace gradus::optim {

/// Groups of parameters, each with its own rule and options, under one schedule and one clipping.
/// A step whose gradient or loss is not finite changes nothing.
template <std::floating_point P, Device D = Cpu>
class Optimizer {
 public:
  /// The type of `options` chooses the rule: AdamWOptions, MuonOptions, SgdOptions, or your own (rule.hpp).
  /// Returns the group's number.
  template <class Options>
  Index add_group(const nn::Parameters<P, D>& parameters, const Options& options) {
    detail::Rule<Options>::check(options);
    nn::Parameters<P, D> ordinary;
    for (const auto& parameter : parameters) {
      if (!parameter.adam_lr) ordinary.push_back(parameter);
    }
    const auto group = std::ssize(groups_);
    append_group(ordinary, options);
    for (const auto& parameter : parameters) {
      if (parameter.adam_lr) append_group({parameter}, AdamWOptions{.lr = *parameter.adam_lr, .weight_decay = 0});
    }
    return group;
  }

  /// Multiplies every group's learning rate, for a schedule.
  void set_lr_factor(double factor) {
    require(factor >= 0 && detail::is_finite(factor), "optimizer",
            "the factor must be finite and not negative; got {}", factor);
    control_[0].fill_(factor);
  }

  /// Changes one group's own learning rate.
  void set_lr(Index group, double lr) {
    require(group >= 0 && group < std::ssize(groups_), "optimizer", "there are {} groups; got group {}",
            groups_.size(), group);
    detail::check_lr_and_weight_decay("optimizer", lr, 0);
    groups_[static_cast<std::size_t>(group)].lr = lr;
  }

  /// Returns the norm of all gradients together, and has the next step scale them to at most `max_norm`. The
  /// scaling is part of the update, so the gradients themselves stay as they are. 0 means no limit.
  Tensor<P, D> clip_grad_norm(double max_norm) {
    require(max_norm >= 0, "clip_grad_norm", "the limit must not be negative; got {}", max_norm);
    detail::Slots<P, D> all;
    for (const Group& group : groups_) collect_with_grad(group, all);
    max_norm_ = max_norm > 0 ? max_norm : kInfinity<double>;
    return norm_ = detail::gradient_norm(all);
  }

  /// Updates every parameter that has a gradient. Given the loss, it also skips the update if that is not finite.
  void step(const Tensor<P, D>& loss = {}) {
    require(!loss.defined() || loss.numel() == 1, "step", "the loss must have one element");
    if (!norm_.defined()) clip_grad_norm(0);
    auto* const control = reinterpret_cast<detail::StepControl*>(control_.mutable_data());
    D::for_each(1, 1, detail::PlanStep<P>{control, norm_.data(), detail::data_or_null(loss), max_norm_});
    norm_ = {};
    for (const Group& group : groups_) {
      detail::Slots<P, D> active;
      collect_with_grad(group, active);
      std::erase_if(active, [](const auto* slot) { return slot->own_rows && slot->own_rows->second == 0; });
      group.update(group.lr, active, control);
      for (const auto* slot : active) detail::apply_l1_penalty(slot->parameter, group.lr, control);
    }
  }

  /// False if the latest step was skipped for a NaN or an infinity. It waits for the device.
  bool last_step_applied() const { return control_.at({2}) != 0; }

  void zero_grad() {
    norm_ = {};
    for (const Group& group : groups_) {
      for (const auto& slot : group.slots) slot.parameter.value.zero_grad();
    }
  }

  /// The moments and step counts, named after their parameters. They are the optimiser's own tensors.
  nn::State<P, D> state() const {
    nn::State<P, D> all;
    for (const Group& group : groups_) {
      for (const auto& slot : group.slots) {
        require(!slot.own_rows, "optimizer", "its state is sharded over the processes; save it with a Session");
        for (auto& entry : detail::state_of(slot)) all.push_back(std::move(entry));
      }
    }
    return all;
  }

 private:
  friend detail::Shards<P, D>;

  struct Group {
    double lr;
    std::function<void(double, const detail::Slots<P, D>&, const detail::StepControl*)> update;
    std::vector<detail::Slot<P, D>> slots{};
  };

  template <class Options>
  void append_group(const nn::Parameters<P, D>& parameters, const Options& options) {
    groups_.push_back(
        {options.lr, [options](double lr, const detail::Slots<P, D>& slots, const detail::StepControl* control) {
           Options current = options;
           current.lr = lr;
           detail::Rule<Options>::update(current, slots, control);
         }});
    for (const auto& parameter : parameters_.admit(parameters))
      detail::Rule<Options>::prepare(options, groups_.back().slots.emplace_back(detail::Slot<P, D>{parameter}));
  }

  static void collect_with_grad(const Group& group, detail::Slots<P, D>& slots) {
    for (const auto& slot : group.slots) {
      if (slot.parameter.value.has_grad()) slots.push_back(&slot);
    }
  }

  std::vector<Group> groups_;
  detail::ParameterList<P, D> parameters_;
  Tensor<double, D> control_ = ones<double, D>({3});  // A StepControl
  Tensor<P, D> norm_;                                 // Defined between clipping and the step
  double max_norm_ = 0;
};

}  // namespace gradus::optim
