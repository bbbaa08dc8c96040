#include "compare_ffn/folder.hpp"

#include <array>

#include "common/outputs.hpp"
#include "gradus/io/own_files.hpp"

namespace gradus::apps {

namespace {

constexpr std::array kReportFiles{"config.toml",       "report.html",        "results.csv",      "runs.csv",
                                  "curves.csv",        "search.csv",         "results.tex",      "intervals.svg",
                                  "gap_by_tokens.svg", "loss_by_tokens.svg", "loss_by_time.svg", "scalars.csv",
                                  "sweep.svg",         "scaling.svg",        "scaling.csv"};

/// It ends in a seed and a digest of 16 digits.
bool has_name_of_trial(const io::Path& path) {
  const std::string name = path.stem().string();
  const std::size_t dash = name.find_last_not_of("0123456789abcdef");
  return name.find("-seed") != std::string::npos && dash + 17 == name.size() && name[dash] == '-';
}

}  // namespace

void require_room_for_report(const io::Path& folder) {
  for (const char* name : kReportFiles) detail::require_writable_output(folder / name);
}

void write_report_file(const io::Path& folder, const std::string& name, const std::string& bytes) {
  detail::write_output(folder / name, bytes);
}

void remove_report_file(const io::Path& folder, const std::string& name) {
  detail::remove_if_own(folder / name, detail::is_output);
}

bool is_file_of_trial(const io::Path& path) {
  if (!has_name_of_trial(path)) return false;
  if (path.extension() == ".checkpoint") return detail::kOwnWeights(path);
  return path.extension() == ".json" && detail::is_output(path);
}

void remove_trials(const io::Path& runs_folder) {
  for (const io::Path& entry : detail::entries_of(runs_folder)) {
    detail::remove_if_own(entry, is_file_of_trial);
    if (!has_name_of_trial(entry) || !is_directory(symlink_status(entry))) continue;
    // In this order, since the later files are the proof of the earlier ones.
    for (const char* name : {"tokenizer.json", "tokenizer_config.json", "model.safetensors", "config.json"}) {
      detail::remove_if_own(entry / name, detail::is_model_file);
    }
    rmdir(entry.c_str());  // It fails unless empty.
  }
}

}  // namespace gradus::apps
