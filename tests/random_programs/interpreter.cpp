// Runs the programs that compare.py writes to its standard input.
//
// A line is `op target count variable... number...`, and an empty line ends a program. `no_grad` and `recompute`
// open a block that `end` closes. Each `show` prints a line; a gradus::Error ends the program with "error ...".

#include <fmt/ranges.h>

#include <iostream>
#include <span>
#include <sstream>

#include "random_programs/ops.hpp"

namespace {

using namespace random_programs;

struct Statement {
  std::string op;
  int target = 0;
  std::vector<int> variables;
  std::vector<double> numbers;
};

using Block = std::span<const Statement>;
using Variables = std::map<int, Value>;

Statement parse(const std::string& line) {
  std::istringstream words(line);
  Statement statement;
  std::size_t count = 0;
  words >> statement.op >> statement.target >> count;
  statement.variables.resize(count);
  for (int& variable : statement.variables) words >> variable;
  for (double number = 0; words >> number;) statement.numbers.push_back(number);
  return statement;
}

/// The statements after the first, up to and including its `end`.
Block body_of(Block block) {
  std::size_t length = 0;
  for (int depth = 1; depth > 0;) {
    const std::string& op = block[++length].op;
    depth += static_cast<int>(op == "no_grad" || op == "recompute") - static_cast<int>(op == "end");
  }
  return block.subspan(1, length);
}

/// A handle that is out of date keeps its place in the graph, which the manual lists. Reading it throws.
const Value& current(const Value& x) {
  x.data();
  return x;
}

void show(const Value& x, bool gradient) {
  try {
    if (gradient && !current(x).has_grad()) return fmt::print("none\n");
    const Value shown = gradient ? x.grad() : x;
    fmt::print("value {} | {}\n", fmt::join(shown.shape(), " "), fmt::join(shown.to_vector(), " "));
  } catch (const Error& error) {
    fmt::print("refused {}\n", error.what());
  }
}

void add_hook(const Value& x, Index kind) {
  if (kind == 0) x.register_hook([](const Value& gradient) { return gradient * -2; });
  if (kind == 1) x.register_hook([](const Value& gradient) { return tanh(gradient); });
  if (kind == 2) x.register_hook([](const Value& gradient) { gradient *= 3; });
}

/// False if the op is none of these.
bool write(const std::string& op, Value& x, const Arguments& a) {
  const auto part = [&] { return x.slice(a.whole(0), a.whole(1), a.whole(2), a.whole(3)); };
  const std::map<std::string, std::function<void()>> writes{
      {"+=", [&] { x += a.x[1]; }},
      {"-=", [&] { x -= a.x[1]; }},
      {"*=", [&] { x *= a.x[1]; }},
      {"/=", [&] { x /= a.x[1]; }},
      {"scale", [&] { x *= a.numbers[0]; }},
      {"copy_", [&] { x.copy_(a.x[1]); }},
      {"fill_", [&] { x.fill_(a.numbers[0]); }},
      {"row=", [&] { x[a.whole(0)] = a.x[1]; }},
      {"slice=", [&] { part() = a.x[1]; }},
      {"slice+=", [&] { part() += a.x[1]; }},
      {"grad=", [&] { current(x).grad() = a.x[1]; }},
      {"zero_grad", [&] { current(x).zero_grad(); }},
      {"requires_grad", [&] { x.requires_grad(a.whole(0) != 0); }},
      {"retain_grad", [&] { current(x).retain_grad(); }},
      {"hook", [&] { add_hook(current(x), a.whole(0)); }},
      {"backward", [&] { sum(x).backward({.retain_graph = a.whole(0) != 0}); }},
      {"backward_with", [&] { current(x).backward(a.x[1], {.retain_graph = a.whole(0) != 0}); }},
      {"show", [&] { show(x, false); }},
      {"show_grad", [&] { show(x, true); }},
  };
  const auto found = writes.find(op);
  if (found != writes.end()) found->second();
  return found != writes.end();
}

class Machine {
 public:
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the blocks nest
  void run(Block block, Variables& variables) {
    for (; !block.empty(); block = block.subspan(1)) {
      const Statement& statement = block.front();
      if (statement.op == "no_grad") {
        const NoGrad no_grad;
        run(body_of(block), variables);
        block = block.subspan(body_of(block).size());
      } else if (statement.op == "recompute") {
        run_recomputed(statement, body_of(block), variables);
        block = block.subspan(body_of(block).size());
      } else if (statement.op != "end") {
        step(statement, variables);
      }
    }
  }

 private:
  /// The function captures every variable. The `end` names its result.
  void run_recomputed(const Statement& start, Block body, Variables& variables) {  // NOLINT(misc-no-recursion)
    const auto function = [this, start, body, variables](const Value& x) {         // NOLINT(misc-no-recursion)
      Variables own = variables;
      own[start.target] = x;
      run(body, own);
      return own.at(body.back().variables[0]);
    };
    variables[body.back().target] = recompute(function, variables.at(start.variables[0]));
  }

  void step(const Statement& statement, Variables& variables) {
    Arguments a{{}, statement.numbers};
    for (const int variable : statement.variables) a.x.push_back(variables.at(variable));
    if (a.x.empty()) {  // A new tensor: whether it needs a gradient, its rank, its sizes and its values
      const auto sizes = a.numbers.begin() + 2, values = sizes + a.whole(1);
      const Shape shape = Arguments{{}, {sizes, values}}.shape();
      variables[statement.target] =
          Value::from(shape, std::span(values, a.numbers.end())).requires_grad(a.whole(0) != 0);
    } else if (statement.op == "dropout") {
      variables[statement.target] =
          a.whole(0) != 0 ? dropout(a.x[0], 0.5, device_rng_) : dropout(a.x[0], 0.5, rng_);
    } else if (statement.op == "grad") {
      variables[statement.target] = current(a.x[0]).grad();
    } else if (statement.op == "derivative") {
      variables[statement.target] = grad(sum(sin(a.x[0])), current(a.x[1]), {.create_graph = true})[0].clone();
    } else if (kOps.contains(statement.op)) {
      variables[statement.target] = kOps.at(statement.op)(a);
    } else {
      a.x[0] = {};  // So that the variable may be its tensor's only handle
      if (!write(statement.op, variables.at(statement.variables[0]), a)) throw std::invalid_argument(statement.op);
    }
  }

  Rng rng_{1};
  DeviceRng<> device_rng_{Rng{2}};
};

}  // namespace

int main() {
  cpu::set_threads(1);
  std::vector<Statement> program;
  for (std::string line; std::getline(std::cin, line);) {
    if (!line.empty()) {
      program.push_back(parse(line));
      continue;
    }
    try {
      Variables variables;
      Machine().run(program, variables);
    } catch (const Error& error) {
      fmt::print("error {}\n", error.what());
    }
    fmt::print("done\n");
    static_cast<void>(std::fflush(stdout));
    program.clear();
  }
}
