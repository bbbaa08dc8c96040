// Checks a model's gradients, or every op's, and names the op that is wrong.

#include "common/cli/dispatch.hpp"
#include "common/cli/terminal.hpp"
#include "gradcheck/findings.hpp"
#include "gradcheck/reference.hpp"

namespace {

using namespace gradus;

/// The types on device D whose gradients are compared with those of double on the CPU.
template <Device D>
void add_targets(std::vector<apps::ComparisonTarget>& targets, const apps::CheckRequest& request) {
  apps::load_extensions(type_name<float>(), D::kName);
  apps::load_extensions(type_name<bf16>(), D::kName);
  const std::size_t first = targets.size();
  if (request.compares("f32")) targets.push_back(apps::make_target<float, D>(request));
  if (request.compares("bf16") && (D::kIsHost || D::has_fast_bf16()))
    targets.push_back(apps::make_target<bf16, D>(request));
  const bool is_emulated = !D::kIsHost && apps::find_gpu().is_emulated;
  for (std::size_t i = first; i < targets.size(); ++i) targets[i].name.insert(0, is_emulated ? "emulated " : "");
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("gradcheck", [&] {
    apps::CheckRequest request(argc, argv);
    std::vector<apps::ComparisonTarget> targets;
    apps::load_extensions(type_name<double>(), Cpu::kName);
    apps::dispatch(request.common, [&]<Floating T, Device D>() {
      add_targets<Cpu>(targets, request);
      if (!D::kIsHost) add_targets<D>(targets, request);
    });

    apps::Findings findings = request.ops ? apps::check_ops(request, targets) : apps::check_model(request, targets);
    if (request.common.json) {
      apps::print_json(findings.to_json());
    } else {
      findings.subject = apps::inert_on_terminal(findings.subject, STDOUT_FILENO);
      apps::print_with_escapes(findings.to_string(request.has_colour()));
    }
    if (!findings.passed()) throw apps::Exit{1};
  });
}
