// Runs ops on the numbers that awkward_test.py sends. A request is two lines, a command and its argument, and then
// arrays. The answer is one line, or an empty line and arrays.

#include <string>

#include "awkward_numbers/integer_ops.hpp"
#include "gradcheck/op_tables.hpp"
#include "gradus/check/op_table/run.hpp"

#ifdef GRADUS_HAS_CUDA
namespace gradus {
extern template std::vector<detail::OpCase<float, Cuda>> detail::op_table();
extern template std::vector<detail::OpCase<double, Cuda>> detail::op_table();
extern template std::vector<detail::OpCase<bf16, Cuda>> detail::op_table();
}  // namespace gradus
#endif

namespace {

using namespace gradus;
using namespace gradus::testing;

/// Small and odd sizes, but for a p that spans two tiles of keys.
detail::Draw small_draw() {
  detail::Draw draw{.fixed_letter = 'p', .fixed_size = 99};
  while (draw.size('u') + draw.size('v') + draw.size('w') > 57 || draw.size('a') * draw.size('b') > 9)
    draw.seed += 2;
  return draw;
}

/// On the host, because `cast` would flush the denormal numbers before the op sees them.
template <Floating To, Floating From>
Tensor<To, Tested> converted(const Tensor<From, Tested>& x) {
  const std::vector<double> values = detail::as_doubles(x);
  return Tensor<To, Tested>::from(x.shape(), std::vector<To>(values.begin(), values.end()));
}

/// The arrays are the inputs, and the output's gradient if it has one. Returns the output and the inputs'
/// gradients.
template <Floating T>
Arrays<double> run_case(const std::string& name, const detail::Draw& draw, const Arrays<double>& arrays) {
  static const auto table = detail::op_table<T, Tested>();
  const auto entry = std::find_if(table.begin(), table.end(), [&](const auto& each) { return each.name == name; });
  require(entry != table.end(), "awkward_run", "the case must be in the op table; got '{}'", name);
  detail::OpArguments<T, Tested> x{draw};
  for (std::size_t i = 0; i < draw.shapes(entry->shapes).size(); ++i) {
    x.inputs.push_back(converted<T>(arrays[i]).requires_grad(entry->has_gradient));
    x.wide.push_back(converted<Wide<T>>(arrays[i]).requires_grad(entry->has_gradient));
  }
  const auto y = entry->op(x);
  Arrays<double> results{converted<double>(y)};
  if (!entry->has_gradient) return results;
  y.backward(converted<Wide<T>>(arrays.back()));
  for (std::size_t i = 0; i < x.inputs.size(); ++i)
    results.push_back(x.wide[i].has_grad() ? converted<double>(x.wide[i].grad())
                                           : converted<double>(x.inputs[i].grad()));
  return results;
}

template <Element T>
void run_integer_op(const std::string& name) {
  static const auto ops = integer_ops<T>();
  const auto x = read_arrays<Index>();
  if (!name.empty()) return write_arrays<Index>({ops.at(name)(cast<T>(x[0]), cast<T>(x[1]))});
  for (const auto& entry : ops) std::cout << entry.first << ';';
  std::cout << '\n';
}

void list_cases(const detail::Draw& draw) {
  for (const auto& entry : detail::op_table<double, Tested>()) {
    std::cout << fmt::format("{}|{}|{:d}", entry.name, static_cast<int>(entry.domain), entry.has_gradient);
    for (const Shape& shape : draw.shapes(entry.shapes)) std::cout << '|' << shape.to_string();
    std::cout << ';';
  }
  std::cout << '\n';
}

void answer(const std::string& command, const std::string& argument, const detail::Draw& draw) {
  if (command == "i64") return run_integer_op<Index>(argument);
  if (command == "i32") return run_integer_op<std::int32_t>(argument);
  if (command == "bool") return run_integer_op<bool>(argument);
  const auto x = read_arrays<double>();
  if (command == "cases") return list_cases(draw);
  if (command == "f64") return write_arrays(run_case<double>(argument, draw, x));
  if (command == "f32") return write_arrays(run_case<float>(argument, draw, x));
  if (command == "bf16") return write_arrays(run_case<bf16>(argument, draw, x));

  // What the cases draw for themselves.
  const detail::OpArguments<double, Tested> drawn{draw};
  if (command == "dropout") return write_arrays<double>({dropout(x[0], x[1].item(), drawn.rng())});
  if (command == "distinct")
    return write_arrays<double>({cast<double>(drawn.distinct(argument, static_cast<Index>(x[0].item())))});
  require(command == "indices", "awkward_run", "there is no command '{}'", command);
  write_arrays<double>({cast<double>(drawn.indices(argument, static_cast<Index>(x[0].item())))});
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  gradus::cpu::set_threads(1);
  const auto draw = small_draw();
  for (std::string command, argument; std::getline(std::cin, command) && std::getline(std::cin, argument);) {
    try {
      answer(command, argument, draw);
    } catch (const gradus::Error& error) {
      std::cout << error.what() << '\n';
    }
    std::cout.flush();
  }
}
