// Times the op table's cases in float for op_times.py, which sends requests as to awkward_run.

#include <string>

#include "awkward_numbers/arrays.hpp"
#include "gradcheck/op_table/op_table.hpp"
#include "gradus/check/op_table/run.hpp"
#include "gradus/core/stopwatch.hpp"

namespace {

using namespace gradus;
using namespace gradus::testing;

/// The least seconds of a forward pass, and of a forward and a backward pass, in about `budget` seconds.
Tensor<double> time_case(const detail::OpCase<float, Cpu>& entry, const detail::Draw& draw, double budget) {
  const auto x = op_arguments(entry, draw, draw_inputs(entry.shapes, entry.domain, draw, Rng{draw.seed}));
  Rng rng{1};
  const auto weights = randn<float>(entry.op(x).shape(), rng);
  double forward = kInfinity<double>, both = forward;
  const detail::Stopwatch total;
  for (int round = 0; round < 3 || total.seconds() < budget; ++round) {
    for (std::size_t i = 0; i < x.inputs.size(); ++i) x.inputs[i].zero_grad(), x.wide[i].zero_grad();
    const detail::Stopwatch clock;
    const auto y = entry.op(x);
    forward = std::min(forward, clock.seconds());
    if (entry.has_gradient) y.backward(weights);
    both = std::min(both, clock.seconds());
  }
  return Tensor<double>::from({2}, {forward, both});
}

}  // namespace

int main() {
  const auto table = detail::op_table<float, Cpu>();
  detail::Draw draw;
  for (std::string command, argument; std::getline(std::cin, command) && std::getline(std::cin, argument);) {
    const auto x = read_arrays<double>();
    const detail::OpArguments<float, Cpu> drawn{draw};
    const auto limit = static_cast<Index>(x.empty() ? 0 : x[0].to_vector().front());
    if (command == "cases") {
      for (const auto& entry : table)
        std::cout << fmt::format("{}|{}|{:d}|{};", entry.name, static_cast<int>(entry.domain), entry.has_gradient,
                                 entry.shapes);
      std::cout << '\n';
    } else if (command == "sizes") {
      std::ranges::copy(cast<Index>(x[0]).to_vector(), draw.sizes.begin());
      write_arrays<double>({});
    } else if (command == "indices" || command == "distinct") {
      write_arrays<double>(
          {cast<double>(command == "indices" ? drawn.indices(argument, limit) : drawn.distinct(argument, limit))});
    } else {
      const auto entry =
          std::ranges::find(table, argument, [](const auto& each) { return std::string(each.name); });
      write_arrays<double>({time_case(*entry, draw, x[0].item())});
    }
    std::cout.flush();
  }
}
