#pragma once

// 0.1 wrote no manifest, so its results are recognised by their content.

#include <algorithm>
#include <array>
#include <utility>

#include "gradus/io/own_files.hpp"

namespace gradus::detail {

inline bool is_output_of_first_release(const io::Path& file) {
  // By the end of the name, where it had a fixed one
  constexpr std::array<std::pair<std::string_view, Signature>, 10> kSignatures{
      {{"", kPage},
       {"", {"<svg ", "color=\"#767676\" fill=\"currentColor\" font-family=\"sans-serif\""}},
       {"", kGraph},
       {"config.toml", kComparisonConfig},
       {"results.csv", {"name,hidden,parameters,live_parameters,flops_per_token,seconds,"}},
       {"runs.csv", {"name,seed,steps,seconds,val_loss,diverged\n"}},
       {"curves.csv", {"name,seed,tokens,seconds,val_loss\n"}},
       {"search.csv", {"Variant,Rate "}},
       {"results.tex", {"\\begin{tabular}{lr", "\nVariant & Loss & Difference & 95\\% interval & Verdict & "}},
       {".json", {"{\"curve\":["}}}};
  return std::any_of(kSignatures.begin(), kSignatures.end(),
                     [&](const auto& entry) { return file.string().ends_with(entry.first) && entry.second(file); });
}

}  // namespace gradus::detail
