#include "common/cli/stored_config.hpp"

#include <optional>

#include "common/cli/migration.hpp"
#include "common/cli/toml.hpp"
#include "gradus/data/corpus/text_reader.hpp"
#include "gradus/io/own_files.hpp"

namespace gradus::apps {

namespace {

constexpr std::string_view kPlaceComment = "\n# Written in ";

io::Path absolute_folder(const io::Path& folder) {
  return (absolute(folder.empty() ? "." : folder) / "").lexically_normal().parent_path();
}

std::optional<io::Path> place_of_writing(const io::Path& config) {
  if (!is_regular_file(config)) return std::nullopt;
  const std::string text = data::read_text(config);
  const std::size_t comment = text.find(kPlaceComment), start = comment + kPlaceComment.size();
  if (comment == std::string::npos || text[start] != '"') return std::nullopt;
  return parse_toml("folder = " + text.substr(start, text.find('\n', start) - start), config).at("folder").at(0);
}

/// The longest ending of `lost` that exists in `folder` or above it.
std::optional<io::Path> search_around(const io::Path& folder, const io::Path& lost) {
  for (io::Path ending = lost.relative_path(); !ending.empty() && ending != ".";
       ending = ending.lexically_relative(*ending.begin())) {
    for (io::Path above = folder; above.has_relative_path(); above = above.parent_path()) {
      if (exists(above / ending)) return above / ending;
    }
  }
  return std::nullopt;
}

/// `before` is where `folder` was when its config.toml was written.
std::optional<io::Path> new_place(const io::Path& path, const io::Path& folder,
                                  const std::optional<io::Path>& before, bool may_search) {
  if (before) {
    const io::Path way = path.lexically_relative(*before), moved = (folder / way).lexically_normal();
    const bool is_inside = !way.empty() && *way.begin() != "..";
    if (exists(moved) && (is_inside || !exists(path))) return moved;
  }
  return may_search && !exists(path) ? search_around(folder, path) : std::nullopt;
}

}  // namespace

void make_absolute(std::string& path) {
  if (!path.empty()) path = std::filesystem::absolute(path).lexically_normal().string();
}

std::string config_heading(const std::string& program, const io::Path& folder) {
  return fmt::format("# To repeat this run: {} --config config.toml{}{}\n", program, kPlaceComment,
                     toml_string(data::valid_utf8(absolute_folder(folder).string())));
}

Settings follow_move(Settings settings, const io::Path& config, bool may_search) {
  const io::Path folder = absolute_folder(config.parent_path());
  const std::optional<io::Path> before = place_of_writing(config);
  for (auto& [name, values] : settings) {
    if (name != "data" && name != "val" && name != "tokenizer" && name != "init" && name != "adapter") continue;
    for (std::string& value : values) {
      if (!value.starts_with('/')) continue;
      value = new_place(value, folder, before, may_search && (name == "data" || name == "val"))
                  .value_or(value)
                  .string();
    }
  }
  return settings;
}

Settings read_config(const io::Path& config, bool may_search) {
  const bool is_stored = detail::kRunConfig(config) || detail::kComparisonConfig(config);
  return follow_move(migrated(read_toml(config), config, is_stored), config, may_search);
}

}  // namespace gradus::apps
