#pragma once

#include <string>

#include "gradus/data/read_options.hpp"

namespace gradus::apps {

/// Hands over each row of a column of text. Throws if this build has no Apache Arrow.
void read_parquet(const io::Path& path, const std::string& column, data::RowConsumer consume);

}  // namespace gradus::apps
