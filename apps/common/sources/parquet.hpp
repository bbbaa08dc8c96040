#pragma once

// Reads a text column of a Parquet file.

#include <string>

#include "gradus/data/read_options.hpp"

namespace gradus::apps {

/// Calls `consume` for each row. Throws if this build has no Apache Arrow.
void read_parquet(const io::Path& path, const std::string& column, data::RowConsumer consume);

}  // namespace gradus::apps
