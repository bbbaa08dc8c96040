#pragma once

// A run's own data is read as the run read it, so that `evaluate` gives the run's validation loss with no flags.

#include <algorithm>
#include <string>
#include <vector>

#include "common/cli/stored_config.hpp"
#include "common/sources/inputs.hpp"

namespace gradus::apps {

/// Sets the flags that have no value from the run around `model`, if `paths` are some of that run's data.
inline void follow_run(const io::Path& model, const std::vector<std::string>& paths, InputFlags& reading,
                       Flags& flags) {
  const io::Path config = model / ".." / "config.toml";
  if (paths.empty() || canonical(model).filename() != "model" || !detail::kRunConfig(config)) return;
  Settings run = read_config(canonical(config), false);
  const auto lies_in = [&](const char* name, const io::Path& path) {
    return std::ranges::any_of(run[name], [&](const io::Path& own) {
      return detail::is_same_file(path, own) ||
             (is_directory(own) && detail::is_same_file(absolute(path).parent_path(), own));
    });
  };
  if (!std::ranges::all_of(paths,
                           [&](const io::Path& path) { return lies_in("data", path) || lies_in("val", path); }))
    return;
  reading.take_from_run(flags, run);
  if (run.contains("truncate")) flags.apply({{"truncate", run["truncate"]}}, "the run");

  const bool has_val = !run["val"].empty();
  if (!run.contains("val-tokens") ||
      !std::ranges::equal(paths, run[has_val ? "val" : "data"], detail::is_same_file))
    return;
  // Without a validation split, the run applied the limit to the end of its data.
  const std::vector<io::Path> all(paths.begin(), paths.end());
  if (has_val || !data::Sources::find(all).validation_files().empty())
    flags.apply({{"val-tokens", run["val-tokens"]}}, "the run");
}

}  // namespace gradus::apps
