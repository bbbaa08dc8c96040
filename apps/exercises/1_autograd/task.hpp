#pragma once

// Exercise 1: a scalar autograd engine. It uses the standard library alone.

#include <memory>
#include <vector>

namespace scalars {

struct Node;
using Value = std::shared_ptr<Node>;

struct Input {
  Value node;
  double derivative;  ///< Of the result in this input, at the values that the op was given
};

struct Node {
  double value;
  std::vector<Input> inputs;  ///< None for a plain number
  double grad = 0;            ///< ∂output/∂this, after `backward(output)`
};

inline Value make_node(double value, std::vector<Input> inputs = {}) {
  return std::make_shared<Node>(Node{value, std::move(inputs)});
}

inline Value add(const Value& a, const Value& b) { return make_node(a->value + b->value, {{a, 1}, {b, 1}}); }

Value multiply(const Value& a, const Value& b);
Value divide(const Value& a, const Value& b);
Value exp(const Value& x);
Value tanh(const Value& x);

/// Sets `grad` in every node that `output` was computed from. It is called once for a graph.
void backward(const Value& output);

}  // namespace scalars
