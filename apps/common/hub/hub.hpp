#pragma once

// A client for the Hugging Face hub that shares its cache with Hugging Face's own libraries.

#include <optional>
#include <string>

#include "common/hub/download.hpp"
#include "common/hub/hub_cache.hpp"

namespace gradus::apps {

/// A model or a data set on the hub.
class HubRepository {
 public:
  enum Kind { kModel, kDataSet };

  /// Whether it reads OWNER/NAME or OWNER/NAME@REVISION.
  static bool is_name(const std::string& text);

  /// The oldest repositories can also be named without the owner.
  HubRepository(Kind kind, const std::string& name, HubSettings settings = HubSettings::from_environment());

  /// The file in the cache, downloaded if need be. All files come from one commit.
  io::Path fetch(const std::string& file);
  std::optional<io::Path> fetch_if_present(const std::string& file);

  /// Fetches the files directly in a subfolder, if the hub lists any. Call it after another file has set the
  /// commit.
  void fetch_folder(const std::string& folder);

  /// Like `fetch`, and a cached file is checked against its hash. If it is damaged, a second copy is fetched.
  io::Path fetch_verified(const std::string& file);

  /// Call it once all files are fetched. Until then, offline clients resolve the revision to its old commit.
  void record_revision();

  bool is_cached(const std::string& file) const;

  /// Why the hub could not be asked for files that the cache lacks. Empty if nothing went wrong.
  std::string problem() const { return failure_ ? failure_->problem : ""; }

  /// Whether `path` has the form of what `fetch_verified(file)` returns, in this cache or in any other.
  bool is_path_of(const std::string& file, const io::Path& path) const;

 private:
  std::optional<io::Path> find(const std::string& file, bool is_required);
  std::optional<RemoteFile> look_up(const std::string& file);
  void download(const std::string& file, const RemoteFile& remote);
  void download_blob(const std::string& file, const RemoteFile& remote, const io::Path& target) const;
  std::string expected_hash(const std::string& file);
  [[noreturn]] void report_missing(const std::string& file) const;
  std::string url(const std::string& file) const;
  bool may_request() const { return settings_.offline_variable.empty() && !failure_; }

  Kind kind_;
  HubSettings settings_;
  HubCache cache_;
  std::string name_, revision_, base_url_, commit_;
  std::string listed_folder_;  // The only subfolder that a file may lie in
  std::string last_download_;  // It has just been verified.
  bool is_pinned_ = false;     // The commit is the one to use, and not just the one that the cache saw last.
  bool has_answered_ = false, has_recorded_ = false;
  std::optional<RemoteFile> failure_;  // After a failure, no more requests are made.
};

}  // namespace gradus::apps
