#pragma once

// The files of a comparison's folder, and how to tell them from a user's.

#include <string>

#include "gradus/io/file.hpp"

namespace gradus::apps {

/// Throws if a file of the report would replace one that compare_ffn did not write.
void require_room_for_report(const io::Path& folder);

void write_report_file(const io::Path& folder, const std::string& name, const std::string& bytes);
void remove_report_file(const io::Path& folder, const std::string& name);

/// A run's history or checkpoint.
bool is_file_of_trial(const io::Path& path);

/// Removes the histories, checkpoints and models in `runs_folder`.
void remove_trials(const io::Path& runs_folder);

}  // namespace gradus::apps
