#pragma once

// The one place that knows the names in checkpoints of earlier releases.

#include <string>

#include "gradus/nn/module.hpp"

namespace gradus::detail {

/// 0.1 named a submodule by its position, unless it passed its Init to its base. `members` are a module's, and
/// `name` starts with the name of one of its tensors.
template <class Members>
std::string name_in_first_release(const Members& members, const std::string& name) {  // NOLINT(misc-no-recursion)
  for (std::size_t position = 0; position < members.parts.size(); ++position) {
    const auto& [part_name, part] = members.parts[position];
    if (part_name.empty()) {
      if (std::string earlier = name_in_first_release(*part, name); earlier != name) return earlier;
    } else if (name.starts_with(part_name + ".")) {
      const bool is_inferred = !part->has_init && !part->path.empty() && part->path.back() == part_name;
      return (is_inferred ? std::to_string(position) : part_name) + "." +
             name_in_first_release(*part, name.substr(part_name.size() + 1));
    }
  }
  return name;
}

}  // namespace gradus::detail
