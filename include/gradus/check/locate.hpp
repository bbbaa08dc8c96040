#pragma once

// Finds the op whose backward is wrong.
//
// Perturbing the parameters changes every tensor in the graph. If an op's backward turns dy into the right
// dx, then dy·Δy = Σ dx·Δx over its inputs, whatever all other ops do. So a few forward passes test every op.

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "gradus/check/examine.hpp"

namespace gradus::detail {

class Locator {
 public:
  Locator(const check::Subject& subject, bool accumulates, double tolerance, Rng rng)
      : subject_(subject), tape_(record_tape(subject, true, accumulates)), tolerance_(tolerance), rng_(rng) {}

  /// The first wrong op, in the order of backward, among those that the `suspects` reach.
  std::optional<check::Fault> first_fault(const std::vector<std::size_t>& suspects) {
    targets_.clear();
    balances_.clear();
    for (const std::size_t variable : suspects) {
      const ErasedTensor& tensor = subject_.variables()[variable].value;
      PerturbedVariable& target = targets_.emplace_back(PerturbedVariable{&tensor, read_values(tensor), {}});
      target.direction = random_direction(step_scales(target.base), rng_);
    }
    for (const std::size_t number : tape_.backward_order) {
      if (auto fault = non_finite_gradient(number)) return fault;
      if (!is_unbalanced(number)) continue;
      if (auto fault = explain_by_read(number)) return fault;
      return explain(number);
    }
    const auto last = source_of(*tape_.output, tape_.ops.size());
    if (tape_.output->is_recorded() || !last) return std::nullopt;
    if (!tape_.ops[*last].result.is_recorded()) return explain_detach(*last);
    return check::Fault{.site = site_of(tape_.ops[*last], subject_),
                        .hint = "stray detach: the function returns this op's result detached"};
  }

 private:
  struct PerturbedVariable {
    const ErasedTensor* tensor;
    HostValues base, direction;
  };

  /// Both sides of that equation for one op, with the suspects perturbed.
  struct Balance {
    Change result, inputs;                        // dy·Δy, and Σ dx·Δx
    std::optional<std::size_t> detached_input{};  // An input that changed, though autograd treats it as constant
  };

  const std::vector<Balance>& balances_at(double distance) {
    if (balances_.contains(distance)) return balances_.at(distance);
    std::deque<Perturbation> perturbations;
    for (const PerturbedVariable& target : targets_)
      perturbations.emplace_back(*target.tensor, target.base, perturbed(target.base, target.direction, distance));
    std::vector<Balance> balances(tape_.ops.size());
    rerun(
        subject_, tape_,
        [&](std::size_t number, std::span<const ErasedTensor> inputs, ErasedTensor& result) {
          const TapedOp& op = tape_.ops[number];
          Balance& balance = balances[number];
          balance.result.add(op.gradient, read_values(result), op.result.values);
          for (std::size_t i = 0; i < inputs.size(); ++i) {
            const HostValues values = read_values(inputs[i]);
            balance.inputs.add(op.inputs[i].contribution, values, op.inputs[i].values);
            if (!op.inputs[i].is_recorded() || !op.result.is_recorded()) {
              if (!balance.detached_input && values != op.inputs[i].values) balance.detached_input = i;
            }
          }
        },
        pinned_reads_);
    return balances_[distance] = std::move(balances);
  }

  bool is_unbalanced(std::size_t number) {
    const Line imbalance = [&](double distance) {
      const Balance& at = balances_at(distance)[number];
      return Change{at.result.sum - at.inputs.sum, at.result.noise + at.inputs.noise};
    };
    const Balance& near = balances_at(kDirectionStep)[number];
    const double scale = std::max(near.result.terms.value(), near.inputs.terms.value()) / kDirectionStep;
    return probe(imbalance, kDirectionStep, 0, scale, tolerance_).verdict == Verdict::kWrong;
  }

  /// The op is innocent if it balances once the numbers that were read before it are held fixed.
  std::optional<check::Fault> explain_by_read(std::size_t number) {
    const auto balances_with = [&, this](std::size_t pinned) {
      auto unpinned = std::exchange(balances_, {});
      pinned_reads_ = pinned;
      const bool balances = !is_unbalanced(number);
      pinned_reads_ = 0;
      balances_ = std::move(unpinned);
      return balances;
    };
    std::size_t too_few = 0, enough = 0;
    while (enough < tape_.reads.size() && tape_.reads[enough].ops_before <= number) ++enough;
    if (enough == 0 || !balances_with(enough)) return std::nullopt;
    while (enough - too_few > 1) {
      const std::size_t middle = (too_few + enough) / 2;
      (balances_with(middle) ? enough : too_few) = middle;
    }
    const auto producer = tape_.reads[enough - 1].producer;
    return check::Fault{.site = site_of(tape_.ops[producer.value_or(number)], subject_),
                        .hint = fmt::format("a value left the graph: item() or at() made a plain number of {}, "
                                            "which gets no gradient; keep it as a tensor",
                                            producer ? "this op's result" : "a tensor before this op")};
  }

  std::string name_of(const TapedOp& op, std::size_t input) const {
    const auto variable = op.inputs[input].variable;
    const std::string name = variable ? subject_.variables()[*variable].name : "";
    // A function's unnamed tensors have numbers too, which must not be taken for the op's.
    return name.empty() || name.starts_with("input ") ? fmt::format("its input {}", input) : name;
  }

  std::optional<check::Fault> non_finite_gradient(std::size_t number) {
    const TapedOp& op = tape_.ops[number];
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const HostValues& added = op.inputs[i].contribution;
      const auto bad = std::find_if(added.begin(), added.end(), [](double x) { return !is_finite(x); });
      if (bad == added.end()) continue;
      const auto element = static_cast<std::size_t>(bad - added.begin());
      return check::Fault{site_of(op, subject_),
                          name_of(op, i),
                          position_of(element, op.inputs[i].layout.shape),
                          *bad,
                          InputExaminer(subject_, tape_, number, i, tolerance_, rng_)
                              .probe_element(element, step_scales(op.inputs[i].values))
                              .numeric,
                          fmt::format("not finite: backward makes {} where the input is {:.7g}", *bad,
                                      op.inputs[i].values[element])};
    }
    return std::nullopt;
  }

  /// The op before `end` that made this memory: a recorded one if there is one.
  std::optional<std::size_t> source_of(const TapedTensor& x, std::size_t end) const {
    std::optional<std::size_t> source;
    for (std::size_t number = 0; number < end; ++number) {
      if (!tape_.ops[number].result.has_memory_of(x)) continue;
      if (!source || tape_.ops[number].result.is_recorded()) source = number;
    }
    return source;
  }

  /// Traces a detached input back to where it left the graph.
  std::optional<check::Fault> explain_detach(std::size_t number) {
    const std::vector<Balance>& balances = balances_at(kDirectionStep);
    while (const auto detached = balances[number].detached_input) {
      const TapedOp& op = tape_.ops[number];
      check::Fault fault{site_of(op, subject_), name_of(op, *detached)};
      if (op.inputs[*detached].is_recorded()) {
        fault.hint = "not recorded: this op ran under NoGrad, though the result depends on it";
        return fault;
      }
      const auto source = source_of(op.inputs[*detached], number);
      if (source && !tape_.ops[*source].result.is_recorded() && balances[*source].detached_input) {
        number = *source;
        continue;
      }
      std::string origin = source ? fmt::format(" (the result of {})", tape_.ops[*source].call.op) : "";
      for (const Variable& variable : subject_.variables()) {
        if (TapedTensor(variable.value).has_memory_of(op.inputs[*detached]))
          origin = fmt::format(" ({})", variable.name);
      }
      fault.hint = fmt::format("stray detach: {}{} changes with the parameters, but is cut off from the graph",
                               fault.input, origin);
      return fault;
    }
    return std::nullopt;
  }

  check::Fault explain(std::size_t number) {
    const TapedOp& op = tape_.ops[number];
    const Balance &ahead = balances_at(kDirectionStep)[number], &behind = balances_at(-kDirectionStep)[number];
    check::Fault fault = explain_detach(number).value_or(check::Fault{site_of(op, subject_), "its inputs"});
    fault.analytic = (ahead.inputs.sum - behind.inputs.sum) / (2 * kDirectionStep);
    fault.numeric = (ahead.result.sum - behind.result.sum) / (2 * kDirectionStep);
    if (ahead.detached_input) return fault;

    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const TapedInput& input = op.inputs[i];
      if (input.contribution.empty() || !(input.producer || input.variable)) continue;
      const HostValues direction = random_direction(step_scales(input.values), rng_);
      InputExaminer examiner(subject_, tape_, number, i, tolerance_, rng_);
      if (examiner.probe_along(direction).verdict != Verdict::kWrong) continue;
      fault.input = name_of(op, i);
      examiner.examine(fault, direction);
      break;
    }
    return fault;
  }

  const check::Subject& subject_;
  const Tape tape_;
  double tolerance_;
  Rng rng_;
  std::vector<PerturbedVariable> targets_;
  std::map<double, std::vector<Balance>> balances_;  // By distance
  std::size_t pinned_reads_ = 0;
};

}  // namespace gradus::detail
