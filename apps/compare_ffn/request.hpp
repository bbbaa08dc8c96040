#pragma once

// compare_ffn's command line and folder.

#include <string>
#include <vector>

#include "common/settings/setup.hpp"
#include "compare_ffn/variant.hpp"
#include "gradus/train/run_folder.hpp"

namespace gradus::apps {

/// What compare_ffn was asked to do. All input is read and checked before its folder is touched.
class Comparison final : public Setup {
 public:
  Comparison(int count, const char* const* arguments);

  /// Gives every variant its plan. With --equal time, the steps are still the baseline's.
  void resolve_plans(const EngineOf& engine_of);

  /// Only the flags that were given, since a variant's own settings may change the defaults of others.
  std::string to_toml() const override;

  /// Locks the folder, and writes config.toml.
  void open_folder();

  io::Path runs_folder() const { return out / "runs"; }

  /// The rates that a variant's search starts with, rising; none if it has no search.
  std::vector<double> first_rates(const Variant& variant) const;

  std::vector<std::unique_ptr<Variant>> variants;
  std::vector<std::string> sweeps;
  std::string equal = "parameters", search = "widen";
  Index seeds = 5, search_seeds = 1, jobs = 1;
  bool saves_models = false, estimates_only = false, repeats_runs = false;
  io::Path out;
  std::string command;  ///< As a shell would take it

 private:
  void declare_comparison_flags();
  void parse_rates();

  std::string variants_text_ = "swiglu,dsmfn", rates_, out_;
  std::vector<double> given_rates_;
  bool resume_ = false;
  train::RunFolder folder_{""};
};

/// The variant's plan for a seed that is reported.
Plan plan_for(const Variant& variant, Index seed_number);

/// Its plan for trying a rate: on seeds of their own, and scored on the end of the training data.
Plan search_plan_for(const Variant& variant, double lr, Index seed_number);

}  // namespace gradus::apps
