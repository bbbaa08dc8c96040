#pragma once

#include <optional>
#include <string>

#include "gradus/io/file.hpp"
#include "support/download.hpp"

namespace gradus::apps {

/// A repository on the Hugging Face hub, seen through the cache that Hugging Face's own libraries use.
class HubRepository {
 public:
  enum Kind { kModel, kDataSet };

  /// Whether it reads OWNER/NAME or OWNER/NAME@REVISION.
  static bool is_name(const std::string& text);

  HubRepository(Kind kind, const std::string& name);

  /// The file in the cache, downloaded if need be. All files come from one commit.
  io::Path fetch(const std::string& file);
  std::optional<io::Path> fetch_if_present(const std::string& file);

  /// Like `fetch`, and a cached file is checked against its hash again.
  io::Path fetch_verified(const std::string& file);

  bool is_cached(const std::string& file) const;

  /// For the end of a message about a missing file.
  std::string where() const;

 private:
  std::optional<RemoteFile> look_up(const std::string& file);
  void download(const std::string& file, const RemoteFile& remote) const;
  std::string url(const std::string& file) const;
  io::Path snapshot(const std::string& file) const { return folder_ / "snapshots" / commit_ / file; }
  io::Path absence_mark(const std::string& file) const { return folder_ / ".no_exist" / commit_ / file; }

  std::string name_, revision_, base_url_, token_, commit_, why_offline_;
  io::Path folder_;
  bool is_pinned_ = false;  // The commit is the one to use, and not just the one that the cache saw last.
};

}  // namespace gradus::apps
