#pragma once

// Tokenizes a corpus once, into a folder that training maps.

#include <sys/file.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/corpus/tokenize.hpp"
#include "gradus/data/examples.hpp"
#include "gradus/io/staged_files.hpp"
#include "prepare/shard_writer.hpp"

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

/// Lists all that the folder holds.
inline void write_manifest(const io::Path& folder) {
  Json manifest{{"gradus_manifest", kManifestFormat}};
  for (const io::Path& file : entries_of(folder)) manifest["bytes"][file.filename().string()] = file_size(file);
  io::write_file(folder / kManifestFile, manifest.dump(2) + "\n");
}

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
    const Json listed = listed_files(path_);
    for (const io::Path& file : entries_of(path_)) {
      const std::string name = file.filename().string();
      const bool is_sidecar = is_among(file.extension(), {kInnerSeparators, kExampleSizes, kUnscored});
      if (!is_token_file(file) && !is_sidecar &&
          !is_among(name, {"tokenizer.json", "tokenizer_config.json", kManifestFile}))
        continue;
      const auto is_listed = [&](const io::Path& path) {
        return kManifest(path) ||
               (listed.contains(name) &&
                (is_token_file(path) ? has_token_header(path) : listed.at(name) == file_size(path)));
      };
      require(is_own(file, listed.empty() ? Proof(is_prepared_file) : Proof(is_listed)), "prepare",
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

  /// Adds the tokenizer and the manifest to the token files, and puts them all in place.
  void commit(const data::Tokenizer& tokenizer) const {
    for (const auto& [name, text] : tokenizer.model_files()) {
      if (name == "tokenizer.json" || tokenizer.chat_template() != nullptr ||
          !TokenizerInternals::model(tokenizer)->is_as_its_json)
        io::write_file(partial() / name, text);
    }
    write_manifest(partial());
    staged_->commit(earlier_);
    remove_if_own(path_ / kUnfinishedMark, [](const io::Path& mark) { return is_empty(mark); });
  }

 private:
  /// A folder of 0.1 has no manifest, so its shards are recognised by their names and the tokenizer.json beside
  /// them.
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

  const Tokenized first =
      tokenize_documents(files, reading, true, [&](std::span<const TokenId> ids) { train.append(ids); });
  data::Prepared prepared{first.counts};
  const Index tokens = prepared.counts.tokens;
  if (prepared.counts.bytes == 0 || tokens == 0) reject_file(files.front(), "there is no text: it has 0 tokens");
  Index boundary = tokens;
  Tokenized held_out;
  if (validation_files.empty()) {
    prepared.validation_tokens =
        fraction ? std::min<Index>(std::llround(*fraction * static_cast<double>(tokens)), tokens - 1)
                 : default_validation_size(tokens);
    train.move_tail(prepared.validation_tokens, validation);
    boundary -= prepared.validation_tokens;
    held_out.inner_separators = positions_within(first.inner_separators, boundary, tokens);
  } else {
    held_out = tokenize_documents(validation_files, reading, true,
                                  [&](std::span<const TokenId> ids) { validation.append(ids); });
    const data::TextCounts more = held_out.counts;
    prepared.validation_tokens = more.tokens;
    prepared.counts = {prepared.counts.documents + more.documents, tokens + more.tokens,
                       prepared.counts.bytes + more.bytes};
  }

  std::vector<std::string> names = train.finish(positions_within(first.inner_separators, 0, boundary));
  for (const std::string& name : validation.finish(held_out.inner_separators)) names.push_back(name);
  for (const std::string& name : names) prepared.files.push_back(folder.path() / name);
  return prepared;
}

/// A shard ends with an example, so it may be longer than `shard_tokens` if it has only one.
inline void prepare_examples_into(const PreparedFolder& folder, const char* split, const data::Examples& examples,
                                  const data::Tokenizer& tokenizer, Index shard_tokens, data::Prepared& prepared) {
  std::vector<Index> ids;
  auto next = examples.list.begin();
  for (Index number = 0; next != examples.list.end(); ++number) {
    ShardWriter shard(folder.partial(), split, tokenizer.size(), std::max(shard_tokens, next->size), number);
    std::vector<Index> sizes, unscored;
    for (const Index start = next->start; next != examples.list.end(); ++next) {
      if (!sizes.empty() && next->start + next->size - start > shard_tokens) break;
      ids.resize(static_cast<std::size_t>(next->size));
      examples.tokens.read(next->start, ids);
      shard.append<Index>(ids);
      sizes.insert(sizes.end(), {next->prompt, next->size});
      for (const Index place : examples.unscored_in(next->start, next->start + next->size))
        unscored.push_back(place - start);
      for (const Index id : std::span(ids).first(ids.size() - 1))
        prepared.counts.bytes += std::ssize(tokenizer.token_bytes(id));
    }
    const std::string name = shard.finish().front();
    write_sidecar(folder.partial() / name, kExampleSizes, sizes);
    if (!unscored.empty()) write_sidecar(folder.partial() / name, kUnscored, unscored);
    prepared.files.push_back(folder.path() / name);
  }
  prepared.counts.documents += std::ssize(examples.list);
  prepared.counts.tokens += examples.tokens.size();
}

}  // namespace detail

namespace data {

/// Writes train_000000.bin, ..., val_000000.bin, ..., tokenizer.json and manifest.json. Each document follows an
/// end-of-text id, and the last tokens are for validation.
inline Prepared prepare(const std::vector<io::Path>& files, const io::Path& folder, const ReadOptions& reading = {},
                        const PrepareOptions& options = {}) {
  const detail::PreparedFolder target(folder, options.overwrite);
  Prepared prepared = detail::prepare_into(target, files, {}, reading, options);
  target.commit(*reading.tokenizer);
  return prepared;
}

}  // namespace data

}  // namespace gradus
