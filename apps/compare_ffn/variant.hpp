#pragma once

// One entry of --variants at one point of --sweep, with all the settings that train_gpt would have for it.

#include <memory>
#include <string>
#include <vector>

#include "compare_ffn/engine.hpp"
#include "compare_ffn/fingerprint.hpp"

namespace gradus::apps {

using Assignments = std::vector<std::pair<std::string, std::string>>;

/// "ffn:option=value@setting=value". With nothing before the first @, the layer is train_gpt's default.
struct VariantEntry {
  explicit VariantEntry(const std::string& text);

  std::string name;
  Assignments settings;
  Index reseed = 0;
};

/// From a list with commas. The names come out distinct.
std::vector<VariantEntry> parse_variants(const std::string& list, std::size_t fewest);

/// Every combination of "KEY=A,B,C" and the others. With none, there is one empty point.
std::vector<Assignments> parse_sweeps(const std::vector<std::string>& sweeps);

class Variant final : public Setup {
 public:
  /// A flag's value is the entry's, or else the point's, or else that of `shared`. `earlier` have read their data.
  Variant(const VariantEntry& entry, Assignments place, const Flags& shared,
          const std::vector<std::unique_ptr<Variant>>& earlier, std::size_t baseline_index);

  /// Fills in the plan. If `matches_size`, the feedforward width brings the parameters to the baseline's.
  void resolve(const Engine& own_engine, const Variant& baseline_variant, bool matches_size, Index jobs);

  bool has_own(const std::string& flag) const;  ///< After an @
  bool is_swept(const std::string& flag) const;
  bool is_given(const std::string& flag) const { return flags_.given(flag); }

  const std::string name;  ///< The same at each point
  const Assignments point;
  const std::string label;
  const std::size_t baseline;  ///< The first variant at its point

  Engine engine{};
  Plan plan{};
  Index parameters = 0;
  double flops_per_token = 0;
  /// Its tokens for each of the first variant's. Losses are multiplied by it, so that tokenizers compare.
  double loss_scale = 1;
  Fingerprint fingerprint{};

 private:
  void take_flags(const Flags& shared, bool is_first);
  void find_data(const std::vector<std::unique_ptr<Variant>>& earlier);

  Assignments own_;
  std::string data_flags_;
};

}  // namespace gradus::apps
