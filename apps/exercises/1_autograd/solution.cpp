#include <cmath>
#include <map>

#include "exercises/1_autograd/task.hpp"

namespace scalars {

Value multiply(const Value& a, const Value& b) {
  return make_node(a->value * b->value, {{a, b->value}, {b, a->value}});
}

Value divide(const Value& a, const Value& b) {
  const double quotient = a->value / b->value;
  return make_node(quotient, {{a, 1 / b->value}, {b, -quotient / b->value}});
}

Value exp(const Value& x) {
  const double y = std::exp(x->value);
  return make_node(y, {{x, y}});
}

Value tanh(const Value& x) {
  const double y = std::tanh(x->value);
  return make_node(y, {{x, 1 - y * y}});
}

void backward(const Value& output) {
  // Count each node's uses.
  std::map<Node*, int> waiting;
  std::vector<Node*> stack{output.get()};
  while (!stack.empty()) {
    const Node* node = stack.back();
    stack.pop_back();
    for (const Input& input : node->inputs) {
      if (++waiting[input.node.get()] == 1) stack.push_back(input.node.get());
    }
  }

  // A node's gradient is complete when all of its uses have added to it.
  output->grad = 1;
  stack = {output.get()};
  while (!stack.empty()) {
    const Node* node = stack.back();
    stack.pop_back();
    for (const Input& input : node->inputs) {
      input.node->grad += node->grad * input.derivative;
      if (--waiting[input.node.get()] == 0) stack.push_back(input.node.get());
    }
  }
}

}  // namespace scalars
