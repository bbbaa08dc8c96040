#pragma once

#include <sys/file.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/shard_writer.hpp"
#include "gradus/data/tokenize.hpp"
#include "gradus/io/atomic_file.hpp"

// Tokenizes a corpus once, into a folder that training maps.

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

/// Files grow in a hidden folder, and replace the earlier ones only when all are whole.
class PreparedFolder {
 public:
  PreparedFolder(io::Path path, bool overwrite) : path_(std::move(path)) {
    require(!exists(path_) || is_directory(path_), "prepare", "--out must be a folder, and {} is a file",
            path_.string());
    create_folder(path_);
    lock_ = File::for_reading(path_);
    require(flock(lock_->descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "prepare",
            "another process is writing to {}", path_.string());
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      const std::string name = entry.path().filename().string();
      require(!name.ends_with(".bin") || is_ours(name), "prepare",
              "{} holds {}, which training could mix with the new files; choose another --out", path_.string(),
              name);
      require(overwrite || !is_ours(name), "prepare",
              "{} already holds {}; replace it with --overwrite, or choose another --out", path_.string(), name);
      if (is_ours(name)) earlier_.push_back(entry.path());
    }
    std::filesystem::remove_all(partial());
    create_folder(partial());
  }
  PreparedFolder(const PreparedFolder&) = delete;
  PreparedFolder& operator=(const PreparedFolder&) = delete;
  ~PreparedFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(partial(), ignored);
  }

  io::Path partial() const { return path_ / ".partial"; }

  void commit(const std::vector<std::string>& names) const {
    io::write_file(path_ / kUnfinishedMark, "");
    for (const io::Path& file : earlier_) std::filesystem::remove(file);
    for (const std::string& name : names) move_into_place(partial() / name, path_ / name);
    std::filesystem::remove(path_ / kUnfinishedMark);
  }

 private:
  static bool is_ours(const std::string& name) {
    const std::size_t digits = name.find('_') + 1, end = name.find_first_not_of("0123456789", digits);
    const bool is_shard = (name.starts_with("train_") || name.starts_with("val_")) && end != std::string::npos &&
                          end >= digits + 6 && name.substr(end) == ".bin";
    return is_shard || name == "tokenizer.json";
  }

  io::Path path_;
  std::optional<File> lock_;
  std::vector<io::Path> earlier_;
};

inline data::Prepared prepare_into(const PreparedFolder& folder, const std::vector<io::Path>& files,
                                   const data::ReadOptions& reading, const data::PrepareOptions& options) {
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
  prepared.validation_tokens = usual_validation_size(tokens);
  if (fraction) {
    prepared.validation_tokens = std::min<Index>(std::llround(*fraction * static_cast<double>(tokens)), tokens - 1);
  }
  train.move_tail(prepared.validation_tokens, validation);

  std::vector<std::string> names = train.finish();
  for (const std::string& name : validation.finish()) names.push_back(name);
  for (const std::string& name : names) prepared.files.push_back(folder.partial().parent_path() / name);
  io::write_file(folder.partial() / names.emplace_back("tokenizer.json"), reading.tokenizer->to_json());
  folder.commit(names);
  return prepared;
}

}  // namespace detail

namespace data {

/// Writes train_000000.bin, ..., val_000000.bin, ... and tokenizer.json. Each document follows an end-of-text id,
/// and the last tokens are for validation.
inline Prepared prepare(const std::vector<io::Path>& files, const io::Path& folder, const ReadOptions& reading = {},
                        const PrepareOptions& options = {}) {
  return detail::prepare_into(detail::PreparedFolder(folder, options.overwrite), files, reading, options);
}

}  // namespace data

}  // namespace gradus
