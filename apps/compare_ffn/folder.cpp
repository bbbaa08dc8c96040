#include "compare_ffn/folder.hpp"

#include <map>

#include "gradus/io/own_files.hpp"

namespace gradus::apps {

namespace {

const std::map<std::string, detail::Signature>& report_files() {
  static const std::map<std::string, detail::Signature> kFiles{
      {"config.toml", detail::kComparisonConfig},
      {"report.html", detail::kPage},
      {"results.csv", {"name,hidden,parameters,live_parameters,flops_per_token,seconds,"}},
      {"runs.csv", {"name,seed,steps,seconds,val_loss,diverged\n"}},
      {"curves.csv", {"name,seed,tokens,seconds,val_loss\n"}},
      {"search.csv", {"Variant,Rate "}},
      {"results.tex", {"\\begin{tabular}{lr", "\nVariant & Loss & Difference & 95\\% interval & Verdict & "}},
      {"intervals.svg", detail::kFigure},
      {"gap_by_tokens.svg", detail::kFigure},
      {"loss_by_tokens.svg", detail::kFigure},
      {"loss_by_time.svg", detail::kFigure}};
  return kFiles;
}

/// It ends in a seed and a digest of 16 digits.
bool has_name_of_trial(const io::Path& path) {
  const std::string name = path.stem().string();
  const std::size_t dash = name.find_last_not_of("0123456789abcdef");
  return name.find("-seed") != std::string::npos && dash + 17 == name.size() && name[dash] == '-';
}

}  // namespace

void require_room_for_report(const io::Path& folder) {
  for (const auto& [name, signature] : report_files()) detail::require_writable_output(folder / name, signature);
}

void write_report_file(const io::Path& folder, const std::string& name, const std::string& bytes) {
  detail::write_output(folder / name, bytes, report_files().at(name));
}

void remove_report_file(const io::Path& folder, const std::string& name) {
  detail::remove_if_own(folder / name, report_files().at(name));
}

bool is_file_of_trial(const io::Path& path) {
  if (!has_name_of_trial(path)) return false;
  if (path.extension() == ".checkpoint") return detail::kOwnWeights(path);
  return path.extension() == ".json" && detail::Signature{"{\"curve\":["}(path);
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
