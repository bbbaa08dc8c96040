#pragma once

// One repository's folder in the cache that Hugging Face's libraries share with us:
//
//   refs/REVISION            the commit that a branch or tag had when last seen
//   snapshots/COMMIT/FILE    a link to a blob, or the file itself where links are not possible
//   blobs/ETAG               the contents, or a link into the cache's store of Xet files
//   .no_exist/COMMIT/FILE    an empty file: the commit has no such file
//
// Any client may have written these, so no contents are ever removed or replaced. Only pointers are: a ref, and a
// link to a file that the cache has lost. A file with ".gradus" in its name is our own.

#include <string>

#include "gradus/io/file.hpp"

namespace gradus::apps {

class HubCache {
 public:
  HubCache() = default;
  HubCache(io::Path root, const std::string& repository) : root_(std::move(root)), folder_(root_ / repository) {}

  const io::Path& folder() const { return folder_; }
  io::Path snapshot(const std::string& commit, const std::string& file) const {
    return folder_ / "snapshots" / commit / file;
  }
  io::Path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

  /// `hf cache prune` recognises this suffix.
  io::Path partial_blob(const std::string& etag) const { return blob(etag + ".gradus.incomplete"); }

  /// Stands in for a blob that is damaged.
  io::Path spare_blob(const std::string& etag) const { return blob(etag + ".gradus"); }

  /// Empty if the revision has not been seen.
  std::string read_ref(const std::string& revision) const;
  bool is_marked_absent(const std::string& commit, const std::string& file) const;

  /// These two only save later requests, so they may fail, as in a read-only cache.
  void write_ref(const std::string& revision, const std::string& commit) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  /// Makes the folders for a download, and waits for any other client that is fetching the same blob.
  [[nodiscard]] detail::File lock_blob(const std::string& etag) const;

  /// Throws if `path` is a broken link to a place outside the cache, such as a disk that is not mounted.
  void reject_link_to_elsewhere(const io::Path& path) const;

  /// Takes the blob from the store of Xet files, if another repository has brought it there.
  void link_shared_blob(const std::string& etag, const std::string& xet_hash) const;

  /// Without a link, a blob that this process has just downloaded is moved, and any other is copied.
  void add_to_snapshot(const std::string& etag, const io::Path& path, bool tries_link, bool is_new_blob) const;

 private:
  io::Path absence_mark(const std::string& commit, const std::string& file) const {
    return folder_ / ".no_exist" / commit / file;
  }

  io::Path root_, folder_;
};

/// Makes a symbolic link in one step, in place of whatever is at `path`.
void replace_with_link(const io::Path& target, const io::Path& path);

}  // namespace gradus::apps
