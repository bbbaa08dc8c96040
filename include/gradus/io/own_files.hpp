#pragma once

// How to recognise the files that Gradus writes. These signatures hold for every release, so they never change.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "gradus/io/ownership.hpp"

namespace gradus::detail {

inline constexpr Signature kRunConfig{"# To repeat this run: train_gpt --config"};
inline constexpr Signature kComparisonConfig{"# To repeat this run: compare_ffn --config"};
inline constexpr Signature kMetrics{"{\"step\": "};
inline constexpr Signature kOwnWeights{"", "\"gradus.checksum\":\"", 1 << 20};
inline constexpr Signature kModelConfig{"{", "\"gradus_format\":"};
inline constexpr Signature kPage{"<!doctype html>", "<footer>Made by Gradus "};
inline constexpr Signature kFigure{"<svg ", "color=\"#767676\" fill=\"currentColor\" font-family=\"sans-serif\""};
inline constexpr Signature kGraph{"digraph autograd {\n  node [shape=box, style=filled"};

/// The copy of the default corpus in a run.
inline bool is_default_corpus(const io::Path& path) {
  return Signature{"#include \"gradus/train/profiler.hpp\"\n\n#include \"support/models.hpp\""}(path);
}

/// The entries of a folder, by name. There are none if it is no folder.
inline std::vector<io::Path> entries_of(const io::Path& folder) {
  if (!is_directory(folder)) return {};
  std::vector<io::Path> entries(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

/// Whether `name` is `prefix`, then at least `digits` digits, then `suffix`.
inline bool is_numbered(std::string_view name, std::string_view prefix, std::size_t digits,
                        std::string_view suffix) {
  if (!name.starts_with(prefix) || !name.ends_with(suffix)) return false;
  const std::size_t end = name.find_first_not_of("0123456789", prefix.size());
  return end == name.size() - suffix.size() && end >= prefix.size() + digits;
}

inline constexpr std::array kModelFiles{"config.json", "model.safetensors", "tokenizer.json",
                                        "tokenizer_config.json"};

/// A file of a model folder. tokenizer.json is kept as it came, so the file that goes with it is its proof.
inline bool is_model_file(const io::Path& path) {
  constexpr Signature kTokenizerConfig{
      "{\n", "\"attention_mask\"\n  ],\n  \"tokenizer_class\": \"PreTrainedTokenizerFast\"\n}"};
  const io::Path name = path.filename(), folder = path.parent_path();
  if (name == "model.safetensors") return kOwnWeights(path);
  if (!kModelConfig(folder / "config.json")) return false;
  const bool is_tokenizer = name == "tokenizer.json" || name == "tokenizer_config.json";
  return name == "config.json" || (is_tokenizer && kTokenizerConfig(folder / "tokenizer_config.json"));
}

inline bool has_checkpoint_name(const io::Path& path) {
  return is_numbered(path.filename().string(), "step_", 9, ".safetensors");
}

inline bool is_checkpoint(const io::Path& path) { return has_checkpoint_name(path) && kOwnWeights(path); }

/// Keeps a file that has a checkpoint's name, but is the user's or is damaged past recognition, as NAME.kept.
inline void set_aside_unless_checkpoint(const io::Path& file) {
  if (may_replace(file, is_checkpoint)) return;
  io::Path kept = file;
  while (exists(symlink_status(kept))) kept += ".kept";
  move_into_place(file, kept);
}

inline bool is_run_folder(const io::Path& folder) {
  return kRunConfig(folder / "config.toml") || kModelConfig(folder / "model" / "config.json") ||
         std::ranges::any_of(entries_of(folder / "checkpoints"), is_checkpoint);
}

/// The files of a run that Gradus wrote, except its copy of the default corpus.
inline std::vector<io::Path> own_files_of_run(const io::Path& folder) {
  std::vector<io::Path> files;
  const auto add = [&](const io::Path& file, const Proof& proof) {
    if (is_own(file, proof)) files.push_back(file);
  };
  if (!is_run_folder(folder)) return files;
  add(folder / "config.toml", kRunConfig);
  add(folder / "metrics.jsonl", kMetrics);
  for (const char* name : kModelFiles) add(folder / "model" / name, is_model_file);
  for (const io::Path& file : entries_of(folder / "checkpoints")) add(file, is_checkpoint);
  return files;
}

}  // namespace gradus::detail
