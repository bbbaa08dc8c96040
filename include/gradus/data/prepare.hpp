#pragma once

// Tokenizes a corpus once, into a folder that training maps.

#include <sys/file.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/shard_writer.hpp"
#include "gradus/data/tokenize.hpp"
#include "gradus/io/staged_files.hpp"

namespace gradus {

namespace data {

struct PrepareOptions {
  std::optional<double> validation_fraction{};  ///< If unset, a tenth, up to 2^20 tokens
  Index shard_tokens = 100'000'000;
  bool overwrite = false;
};

struct Prepared {
  TextCounts counts;
  Index validation_tokens = 0;
  std::vector<io::Path> files{};  ///< The token files
};

}  // namespace data

namespace detail {

/// The folder of `prepare`, locked and checked.
class PreparedFolder {
 public:
  PreparedFolder(io::Path path, bool overwrite) : path_(std::move(path)) {
    require(!exists(path_) || is_directory(path_), "prepare", "--out must be a folder, and {} is a file",
            path_.string());
    create_folder(path_);
    lock_ = File::for_reading(path_);
    require(flock(lock_->descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "prepare",
            "another process is writing to {}", path_.string());
    StagedFiles::finish(path_);
    for (const io::Path& file : entries_of(path_)) {
      if (!is_token_file(file) && file.filename() != "tokenizer.json" && file.filename() != "tokenizer_config.json")
        continue;
      require(is_own(file, is_prepared_file), "prepare",
              "{} was not written by prepare, and training could mix it with the new files; choose another --out",
              file.string());
      require(overwrite, "prepare", "{} already holds {}; replace it with --overwrite, or choose another --out",
              path_.string(), file.filename().string());
      earlier_.push_back(file);
    }
    staged_.emplace(path_);
  }

  const io::Path& path() const { return path_; }
  io::Path partial() const { return staged_->path(); }

  void commit() const {
    staged_->commit(earlier_);
    remove_if_own(path_ / kUnfinishedMark, [](const io::Path& mark) { return is_empty(mark); });
  }

 private:
  /// Shards have llm.c's header and no Gradus signature, so they are recognised by their names and the
  /// tokenizer.json beside them.
  static bool is_prepared_file(const io::Path& file) {
    const auto is_shard = [](const io::Path& path) {
      const std::string name = path.filename().string();
      return (is_numbered(name, "train_", 6, ".bin") || is_numbered(name, "val_", 6, ".bin")) &&
             is_regular_file(path) && has_token_header(path);
    };
    const io::Path folder = file.parent_path();
    const bool is_set = (is_shard(folder / "train_000000.bin") && exists(folder / "tokenizer.json")) ||
                        exists(folder / kUnfinishedMark);
    return is_set && (is_shard(file) || file.filename() == "tokenizer.json" || kTokenizerConfig(file));
  }

  io::Path path_;
  std::optional<File> lock_;
  std::optional<StagedFiles> staged_;
  std::vector<io::Path> earlier_;
};

/// If there are `validation_files`, they validate in place of the last tokens.
inline data::Prepared prepare_into(const PreparedFolder& folder, const std::vector<io::Path>& files,
                                   const std::vector<io::Path>& validation_files, const data::ReadOptions& reading,
                                   const data::PrepareOptions& options) {
  const std::optional<double> fraction = options.validation_fraction;
  require(!fraction || (*fraction >= 0 && *fraction < 1), "prepare",
          "the validation fraction must be in [0, 1); got {}", fraction.value_or(0));
  require(options.shard_tokens > 0 && options.shard_tokens < Index{1} << 31, "prepare",
          "a shard must have 1 to 2^31 - 1 tokens; got {}", options.shard_tokens);
  require(!files.empty() && reading.tokenizer, "prepare", "it needs text files and a tokenizer");
  ShardWriter train(folder.partial(), "train", reading.tokenizer->size(), options.shard_tokens);
  ShardWriter validation(folder.partial(), "val", reading.tokenizer->size(), options.shard_tokens);

  data::Prepared prepared{
      tokenize_documents(files, reading, true, [&](std::span<const TokenId> ids) { train.append(ids); })};
  const Index tokens = prepared.counts.tokens;
  if (prepared.counts.bytes == 0 || tokens == 0) reject_file(files.front(), "there is no text: it has 0 tokens");
  if (validation_files.empty()) {
    prepared.validation_tokens =
        fraction ? std::min<Index>(std::llround(*fraction * static_cast<double>(tokens)), tokens - 1)
                 : default_validation_size(tokens);
    train.move_tail(prepared.validation_tokens, validation);
  } else {
    const data::TextCounts more = tokenize_documents(validation_files, reading, true,
                                                     [&](std::span<const TokenId> ids) { validation.append(ids); });
    prepared.validation_tokens = more.tokens;
    prepared.counts = {prepared.counts.documents + more.documents, tokens + more.tokens,
                       prepared.counts.bytes + more.bytes};
  }

  std::vector<std::string> names = train.finish();
  for (const std::string& name : validation.finish()) names.push_back(name);
  for (const std::string& name : names) prepared.files.push_back(folder.path() / name);
  for (const auto& [name, text] : reading.tokenizer->model_files()) {
    if (name == "tokenizer.json" || !TokenizerInternals::model(*reading.tokenizer)->is_as_its_json)
      io::write_file(folder.partial() / name, text);
  }
  folder.commit();
  return prepared;
}

}  // namespace detail

namespace data {

/// Writes train_000000.bin, ..., val_000000.bin, ... and tokenizer.json. Each document follows an end-of-text id,
/// and the last tokens are for validation.
inline Prepared prepare(const std::vector<io::Path>& files, const io::Path& folder, const ReadOptions& reading = {},
                        const PrepareOptions& options = {}) {
  return detail::prepare_into(detail::PreparedFolder(folder, options.overwrite), files, {}, reading, options);
}

}  // namespace data

}  // namespace gradus
