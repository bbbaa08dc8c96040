#pragma once

// Identifies an op in a model, for error reports.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "gradus/nn/parameter.hpp"

namespace gradus {
namespace check {

/// Where in a model an op ran.
struct OpSite {
  std::string op;
  std::string module;  ///< Such as "layers.0.mlp.down_proj"; empty outside any module.
  std::vector<Shape> input_shapes;
  Shape result_shape;
  Index number;  ///< How many ops ran before it

  /// "linear in layers.0.mlp.down_proj, [2, 8, 64] [32, 64] -> [2, 8, 32]"
  std::string to_string() const {
    std::string text = op + (module.empty() ? "" : " in " + module) + ",";
    for (const Shape& shape : input_shapes) text += " " + shape.to_string();
    return text + " -> " + result_shape.to_string();
  }
};

}  // namespace check

namespace detail {

using ParameterNames = std::map<const Node*, std::string>;

template <std::floating_point P, Device D>
ParameterNames names_of(const nn::Parameters<P, D>& parameters) {
  ParameterNames names;
  for (const auto& parameter : parameters) {
    if (parameter.value.needs_grad()) names[Internals::node(parameter.value).get()] = parameter.name;
  }
  return names;
}

/// "layers.0.mlp.up_proj" for "layers.0.mlp.up_proj.weight".
inline std::string owner_of(const std::string& parameter) {
  const std::size_t dot = parameter.rfind('.');
  return dot == std::string::npos ? "" : parameter.substr(0, dot);
}

/// Small layers open no ModuleScope, but an op that reads the parameters of just one must have run inside it.
inline check::OpSite site_of(const OpCall& call, std::span<const std::string> parameters_read) {
  check::OpSite site{call.op, call.module, call.input_shapes, call.result_shape, call.number};
  if (parameters_read.empty()) return site;
  const std::string owner = owner_of(parameters_read.front());
  for (const std::string& name : parameters_read) {
    if (owner_of(name) != owner) return site;
  }
  if (site.module.empty() || owner.starts_with(site.module + ".")) site.module = owner;
  return site;
}

}  // namespace detail
}  // namespace gradus
