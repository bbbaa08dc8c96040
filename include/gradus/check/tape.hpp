#pragma once

// A record of every op in one pass of a subject, and a way to run the subject again beside that record.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gradus/check/op_site.hpp"
#include "gradus/check/subject.hpp"

namespace gradus::detail {

/// An op of this name is a straight-through estimator: its gradient is a surrogate, not its true derivative.
inline constexpr std::string_view kStraightThrough = "straight_through";

struct TapedTensor {
  ErasedTensor layout;  // Without its storage, which the tape must not keep alive
  std::weak_ptr<Storage> storage;
  HostValues values{};

  explicit TapedTensor(const ErasedTensor& x) : layout(x), storage(x.storage) { layout.storage.reset(); }

  bool is_recorded() const { return layout.node != nullptr; }

  /// True of a tensor and its `detach()`.
  bool has_memory_of(const TapedTensor& other) const {
    return !storage.owner_before(other.storage) && !other.storage.owner_before(storage) &&
           layout.offset == other.layout.offset && layout.shape == other.layout.shape &&
           layout.strides == other.layout.strides;
  }
};

struct TapedInput : TapedTensor {
  using TapedTensor::TapedTensor;

  std::optional<std::size_t> producer{}, variable{};  // Where the graph says that it comes from
  /// Its gradient before the op's backward, and what that added. A repeated input has them the first time only.
  HostValues earlier_gradient{}, contribution{};
};

struct TapedOp {
  OpCall call;
  TapedTensor result;
  std::vector<TapedInput> inputs{};
  HostValues gradient{};  // Of the result

  bool is_straight_through() const { return call.op == kStraightThrough && inputs.size() == 1; }
};

/// A number that `item` or `at` took out of a tensor.
struct TapedRead {
  double value;
  std::optional<std::size_t> producer;
  std::size_t ops_before;
};

struct Tape {
  std::vector<TapedOp> ops;
  std::vector<TapedRead> reads;
  std::map<std::string_view, std::vector<std::size_t>> ops_by_name;
  std::vector<std::size_t> backward_order;
  std::optional<TapedTensor> output;
  HostValues weights;                   // Of the output's elements
  std::vector<HostValues> gradients;    // Of the variables
  std::optional<Error> backward_error;  // Thrown by the last op in `backward_order`
};

class TapeRecorder final : Observer {
 public:
  TapeRecorder(Tape& tape, const check::Subject& subject, bool keeps_values)
      : tape_(tape), keeps_values_(keeps_values) {
    for (const Variable& variable : subject.variables()) variables_.emplace(variable.value.node, count_++);
  }

 private:
  /// Nothing for an op from before the recording.
  std::optional<std::size_t> number_of(const Node& node) const {
    if (!node.record || !node.record->call) return std::nullopt;
    const auto number = static_cast<std::size_t>(node.record->call->number);
    if (number >= tape_.ops.size() || tape_.ops[number].result.layout.node != &node) return std::nullopt;
    return number;
  }

  void after_forward(const OpCall& call, std::span<const ErasedTensor> inputs, ErasedTensor& result) override {
    TapedOp op{call, TapedTensor(result)};
    const bool keeps_values = keeps_values_ || call.op == kStraightThrough;
    if (keeps_values) op.result.values = read_values(result);
    for (const ErasedTensor& given : inputs) {
      TapedInput& input = op.inputs.emplace_back(given);
      if (keeps_values) input.values = read_values(given);
      if (given.node == nullptr) continue;
      input.producer = number_of(*given.node);
      if (variables_.contains(given.node)) input.variable = variables_.at(given.node);
    }
    tape_.ops_by_name[call.op].push_back(tape_.ops.size());
    tape_.ops.push_back(std::move(op));
  }

  void after_read(const std::shared_ptr<Storage>& source, double& value) override {
    TapedRead& read = tape_.reads.emplace_back(TapedRead{value, {}, tape_.ops.size()});
    for (std::size_t number = 0; number < read.ops_before; ++number) {  // The last, since a view shares its storage
      if (tape_.ops[number].result.storage.lock() == source) read.producer = number;
    }
  }

  void before_backward(const OpCall& /*call*/, const Node& node) override {
    const auto number = number_of(node);
    if (!number) return;
    tape_.backward_order.push_back(*number);
    if (!keeps_values_) return;
    tape_.ops[*number].gradient = read_values(node.accumulated_gradient());
    for_each_gradient(node, [](TapedInput& input, HostValues now) { input.earlier_gradient = std::move(now); });
  }

  void after_backward(const OpCall& /*call*/, const Node& node) override {
    if (!keeps_values_ || !number_of(node)) return;
    for_each_gradient(node, [](TapedInput& input, HostValues now) {
      now.resize(input.values.size());
      for (std::size_t i = 0; i < input.earlier_gradient.size(); ++i) now[i] -= input.earlier_gradient[i];
      input.contribution = std::move(now);
    });
  }

  void for_each_gradient(const Node& node, void (*visit)(TapedInput&, HostValues)) {
    const auto& nodes = node.record->inputs;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] && &*std::find(nodes.begin(), nodes.end(), nodes[i]) == &nodes[i])
        visit(tape_.ops[*number_of(node)].inputs[i], read_values(nodes[i]->accumulated_gradient()));
    }
  }

  Tape& tape_;
  bool keeps_values_;
  std::map<const Node*, std::size_t> variables_;
  std::size_t count_ = 0;
};

/// Without `keeps_values` it holds only the graph's structure and the final results. If it `accumulates`, it is
/// the second of two passes whose gradients add up.
inline Tape record_tape(const check::Subject& subject, bool keeps_values, bool accumulates = false) {
  std::optional<Pass> first;
  if (accumulates) first.emplace(subject).backward();
  Tape tape;
  const TapeRecorder recorder(tape, subject, keeps_values);
  const Pass pass(subject, accumulates);
  tape.output.emplace(pass.output()).values = read_values(pass.output());
  tape.weights = pass.weights;
  try {
    tape.gradients = pass.backward();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (tape.backward_order.empty()) throw;
    tape.backward_error = error;
  }
  return tape;
}

inline check::OpSite site_of(const TapedOp& op, const check::Subject& subject) {
  std::vector<std::string> parameters;
  for (const TapedInput& input : op.inputs) {
    if (input.variable) parameters.push_back(subject.variables()[*input.variable].name);
  }
  return site_of(op.call, parameters);
}

/// Within its scope, matches each op that runs with its entry on a tape. A straight-through op's result is shifted
/// by the change in its input, so that the surrogate is the true gradient of the relaxed function.
class Rerun final : Observer {
 public:
  using Visitor =
      std::function<void(std::size_t number, std::span<const ErasedTensor> inputs, ErasedTensor& result)>;

  /// The first `pinned_reads` of the tape's reads keep their values.
  explicit Rerun(const Tape& tape, Visitor visitor = {}, std::size_t pinned_reads = 0)
      : tape_(tape), visitor_(std::move(visitor)), pinned_reads_(pinned_reads) {}

 private:
  void after_read(const std::shared_ptr<Storage>& /*source*/, double& value) override {
    if (reads_ < pinned_reads_) value = tape_.reads[reads_++].value;
  }

  void after_forward(const OpCall& call, std::span<const ErasedTensor> inputs, ErasedTensor& result) override {
    if (!visitor_ && call.op != kStraightThrough) return;
    const auto same_name = tape_.ops_by_name.find(call.op);
    const std::size_t occurrence = seen_[call.op]++;
    if (same_name == tape_.ops_by_name.end() || occurrence >= same_name->second.size()) return;
    const std::size_t number = same_name->second[occurrence];
    const TapedOp& op = tape_.ops[number];
    if (op.call.input_shapes != call.input_shapes || op.inputs.size() != inputs.size()) return;

    if (op.is_straight_through() && op.inputs[0].values.size() == op.result.values.size()) {
      HostValues relaxed = read_values(inputs[0]);
      for (std::size_t i = 0; i < relaxed.size(); ++i)
        relaxed[i] = op.result.values[i] + (relaxed[i] - op.inputs[0].values[i]);
      replace_values(result, relaxed);
    }
    if (visitor_) visitor_(number, inputs, result);
  }

  const Tape& tape_;
  Visitor visitor_;
  std::size_t pinned_reads_, reads_ = 0;
  std::map<std::string_view, std::size_t> seen_;
};

/// Runs the subject again, and shows `visitor` each op that is on the tape.
inline void rerun(const check::Subject& subject, const Tape& tape, Rerun::Visitor visitor,
                  std::size_t pinned_reads = 0) {
  const GradMode recording(true);  // As on the tape, so that the same ops run.
  const Rerun observer(tape, std::move(visitor), pinned_reads);
  subject.run();
}

/// For each variable, whether some of its gradient comes through a straight-through op.
inline std::vector<bool> has_surrogate(const Tape& tape, std::size_t variables) {
  std::vector<bool> of_variable(variables), of_op(tape.ops.size());
  for (const std::size_t number : tape.backward_order) {
    if (!of_op[number] && !tape.ops[number].is_straight_through()) continue;
    for (const TapedInput& input : tape.ops[number].inputs) {
      if (input.producer) of_op[*input.producer] = true;
      if (input.variable) of_variable[*input.variable] = true;
    }
  }
  return of_variable;
}

}  // namespace gradus::detail
