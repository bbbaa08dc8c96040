#pragma once

// How to recognise the files of runs and models. Each format has a mark, which holds for every release.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "gradus/io/checksum.hpp"
#include "gradus/io/ownership.hpp"

namespace gradus::detail {

inline constexpr Signature kRunConfig{"# To repeat this run: train_gpt --config"};
inline constexpr Signature kComparisonConfig{"# To repeat this run: compare_ffn --config"};
inline constexpr Signature kMetrics{"{\"step\": "};
inline constexpr Signature kOwnWeights{"", "\"gradus.checksum\":\"", 1 << 20};
inline constexpr Signature kModelConfig{"{", "\"gradus_format\":"};
inline constexpr Signature kTokenizerConfig{
    "{\n", "\"attention_mask\"\n  ],\n  \"tokenizer_class\": \"PreTrainedTokenizerFast\"\n}"};
inline constexpr Signature kPage{"<!doctype html>", "<footer>Made by Gradus "};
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

/// What `transformers` and llama.cpp read beside the config and the weights.
inline constexpr std::array kCompanionFiles{"tokenizer.json",
                                            "tokenizer_config.json",
                                            "special_tokens_map.json",
                                            "generation_config.json",
                                            "added_tokens.json",
                                            "chat_template.jinja",
                                            "vocab.json",
                                            "merges.txt",
                                            "tokenizer.model"};

/// Those that a folder has, with its further chat templates.
inline std::vector<std::string> companion_files(const io::Path& folder) {
  std::vector<std::string> names(kCompanionFiles.begin(), kCompanionFiles.end());
  for (const io::Path& file : entries_of(folder / "additional_chat_templates"))
    names.push_back(file.lexically_relative(folder).string());
  std::erase_if(names, [&](const std::string& name) { return !is_regular_file(folder / name); });
  return names;
}

/// A file that is copied as it came has no signature, so config.json lists its checksum under "gradus_files".
inline std::string mark_of_copy(std::string_view bytes) {
  Checksum sum;
  sum.add(bytes);
  return "gradus:" + sum.to_string();
}

/// A file of a model folder. The proof of a tokenizer.json that config.json does not list is the file beside it.
inline bool is_model_file(const io::Path& path) {
  const io::Path name = path.filename();
  io::Path folder = path.parent_path();
  if (folder.filename() == "additional_chat_templates") folder = folder.parent_path();
  if (name == "model.safetensors") return kOwnWeights(path);
  if (!kModelConfig(folder / "config.json")) return false;
  if (name != "config.json" && Signature{"{", "\"gradus_files\":"}(folder / "config.json"))
    return Signature{"{", mark_of_copy(MappedFile(path).bytes())}(folder / "config.json");
  const bool is_tokenizer = name == "tokenizer.json" || name == "tokenizer_config.json";
  return name == "config.json" || (is_tokenizer && kTokenizerConfig(folder / "tokenizer_config.json"));
}

inline constexpr std::array kAdapterFiles{"adapter_config.json", "adapter_model.safetensors"};

/// peft warns of a key that it does not know, so the weights hold the config's checksum.
inline bool is_adapter_file(const io::Path& path) {
  const io::Path weights = path.parent_path() / kAdapterFiles[1];
  if (path == weights) return kOwnWeights(path);
  return Signature{"", mark_of_copy(MappedFile(path).bytes()), 1 << 20}(weights);
}

inline bool is_event_file(const io::Path& path) {
  return path.filename().string().starts_with("events.out.tfevents.") && Signature{"", "Gradus", 128}(path);
}

/// In a run: the weights that have validated best so far.
inline constexpr const char* kBestWeights = "checkpoints/.best.safetensors";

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
  add(folder / kBestWeights, kOwnWeights);
  for (const char* name : {"config.json", "model.safetensors"}) add(folder / "model" / name, is_model_file);
  for (const std::string& name : companion_files(folder / "model")) add(folder / "model" / name, is_model_file);
  for (const char* name : kAdapterFiles) add(folder / "adapter" / name, is_adapter_file);
  for (const io::Path& file : entries_of(folder / "tensorboard")) add(file, is_event_file);
  for (const io::Path& file : entries_of(folder / "checkpoints")) add(file, is_checkpoint);
  return files;
}

}  // namespace gradus::detail
