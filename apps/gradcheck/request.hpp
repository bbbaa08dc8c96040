#pragma once

// gradcheck's command-line options.

#include <optional>
#include <string>
#include <vector>

#include "common/cli/program.hpp"
#include "common/settings/model_flags.hpp"
#include "common/sources/inputs.hpp"

namespace gradus::apps {

/// The parsed and validated flags.
class CheckRequest {
 public:
  CheckRequest(int count, const char* const* arguments);
  CheckRequest(const CheckRequest&) = delete;
  CheckRequest& operator=(const CheckRequest&) = delete;

  bool given(const std::string& flag) const { return flags_.given(flag); }
  bool compares(const std::string& dtype) const { return !given("dtype") || common.dtype == dtype; }
  bool has_colour() const;

  CommonFlags common;
  ModelFlags fresh;  ///< The model, unless a stored one is named
  std::string model, graph, only, tokenizer;
  InputFlags inputs;
  gradus::data::Sources sources;  ///< Of `data`
  std::vector<std::string> data;
  bool ops = false;
  double tolerance = 1e-5, stage = 0.5;
  Index diagnose_tokens = 512, order = 1;
  std::optional<Index> batch, small, directions, samples;

 private:
  void declare_flags();
  void reject_flags(const std::vector<std::string>& groups, const char* reason) const;

  Flags flags_;
  std::string colour_ = "auto";
};

}  // namespace gradus::apps
