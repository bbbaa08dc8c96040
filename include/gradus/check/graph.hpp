#pragma once

// Exports the autograd graph to Graphviz.

#include <map>
#include <string>
#include <string_view>

#include "gradus/check/report.hpp"
#include "gradus/check/tape.hpp"

namespace gradus {
namespace detail {

/// For use between double quotes in DOT, where backslashes and ampersands start escapes too.
inline std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    if (letter == '&') escaped += "amp;";
  }
  return escaped;
}

}  // namespace detail

namespace check {

/// The autograd graph for Graphviz, with a box around each module. A parameter that no gradient reaches is yellow.
/// With a report, its faulty op and the parameters that failed are red.
inline std::string to_dot(const Subject& subject, const Report& report = {}) {
  using detail::dot_escaped;
  constexpr const char* kRed = "#f4a6a0";
  const detail::Tape tape = detail::record_tape(subject, false);
  std::map<std::string, std::string> nodes_by_module;
  std::string edges;
  std::map<std::size_t, std::string> modules_of_variables;

  for (std::size_t number = 0; number < tape.ops.size(); ++number) {
    const detail::TapedOp& op = tape.ops[number];
    const bool is_faulty = report.fault && report.fault->site.number == op.call.number;
    if (!op.result.is_recorded() && !is_faulty) continue;
    nodes_by_module[op.call.module] +=
        fmt::format("    op{} [label=\"{}\\n{}\", fillcolor=\"{}\"];\n", number, dot_escaped(op.call.op),
                    op.call.result_shape, is_faulty ? kRed : "white");
    for (const detail::TapedInput& input : op.inputs) {
      if (input.producer) edges += fmt::format("  op{} -> op{};\n", *input.producer, number);
      if (!input.variable) continue;
      edges += fmt::format("  leaf{} -> op{};\n", *input.variable, number);
      modules_of_variables.emplace(*input.variable, op.call.module);
    }
  }
  for (std::size_t i = 0; i < subject.variables().size(); ++i) {
    const detail::Variable& variable = subject.variables()[i];
    if (variable.value.node == nullptr) continue;
    const char* colour = i < tape.gradients.size() && tape.gradients[i].empty() ? "#f9e79f" : "#cfe3f5";
    if (i < report.checks.size() && report.checks[i].status == Status::kFailed) colour = kRed;
    nodes_by_module[modules_of_variables[i]] +=
        fmt::format("    leaf{} [label=\"{}\\n{}\", shape=ellipse, fillcolor=\"{}\"];\n", i,
                    dot_escaped(variable.name), variable.value.shape, colour);
  }

  std::string text = "digraph autograd {\n  node [shape=box, style=filled, fontname=\"Helvetica\"];\n";
  Index boxes = 0;
  for (const auto& [module, nodes] : nodes_by_module) {
    text += module.empty()
                ? "  {\n"
                : fmt::format("  subgraph cluster{} {{\n    label=\"{}\";\n", boxes++, dot_escaped(module));
    text += nodes + "  }\n";
  }
  return text + edges + "}\n";
}

}  // namespace check
}  // namespace gradus
