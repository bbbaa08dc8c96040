#include "common/hub/hub_cache.hpp"

#include <sys/file.h>

#include <random>

#include "common/cli/program.hpp"
#include "common/hub/file_hash.hpp"
#include "common/hub/hub_text.hpp"
#include "gradus/io/atomic_file.hpp"

namespace gradus::apps {

namespace {

/// `make` creates the entry in `temp_folder`, under a name that no other process uses.
void create_atomically(const io::Path& path, const io::Path& temp_folder,
                       detail::FunctionRef<const io::Path&> make) {
  std::random_device random;
  const io::Path partial = temp_folder / fmt::format(".gradus-{:08x}{:08x}.incomplete", random(), random());
  try {
    make(partial);
    detail::move_into_place(partial, path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

std::string ref_text(const io::Path& path) {
  return access(path.c_str(), R_OK) == 0 && is_regular_file(path) ? trimmed(detail::MappedFile(path).bytes()) : "";
}

}  // namespace

void replace_with_link(const io::Path& target, const io::Path& path) {
  create_atomically(path, path.parent_path(), [&](const io::Path& partial) {
    if (symlink(target.c_str(), partial.c_str()) != 0) detail::fail_to_write(path);
  });
}

std::string HubCache::read_ref(const std::string& revision) const {
  const std::string commit = ref_text(folder_ / "refs" / revision);
  return is_safe_id(commit) ? commit : "";
}

bool HubCache::is_marked_absent(const std::string& commit, const std::string& file) const {
  return access(absence_mark(commit, file).c_str(), F_OK) == 0;
}

void HubCache::write_ref(const std::string& revision, const std::string& commit) const {
  const io::Path path = folder_ / "refs" / revision;
  const std::string before = ref_text(path);
  if (before == commit) return;
  try {
    if (!before.empty() && !is_safe_id(before))
      detail::fail_to_write(path, "it holds something other than a commit");
    detail::create_folder(path.parent_path());
    create_atomically(path, folder_, [&](const io::Path& partial) {
      const auto file = detail::File::for_writing(partial, O_EXCL);
      file.write(commit);
      file.sync();
    });
  } catch (const io::WriteError& error) {
    note(fmt::format("The cache will not remember this revision: {}", error.reason()));
  }
}

void HubCache::mark_absent(const std::string& commit, const std::string& file) const {
  const io::Path path = absence_mark(commit, file);
  std::error_code ignored;
  create_directories(path.parent_path(), ignored);
  const detail::File mark(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), path);
}

detail::File HubCache::lock_blob(const std::string& etag) const {
  if (!exists(root_)) {  // The tag makes backup tools skip a folder, so a folder of the user's does not get one.
    detail::create_folder(root_);
    detail::File::for_writing(root_ / "CACHEDIR.TAG", 0).write("Signature: 8a477f597d28d172789f06886806bc55\n");
  }
  for (const char* part : {"blobs", "snapshots"}) detail::create_folder(folder_ / part);

  // The lock only saves a second download, so it may fail: it can be another user's, or the disk may have no locks.
  const io::Path path = root_ / ".locks" / folder_.filename() / (etag + ".lock");
  std::error_code ignored;
  create_directories(path.parent_path(), ignored);
  detail::File lock(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0664), path);
  fchmod(lock.descriptor(), 0664);  // Whatever the umask, for a group that shares the cache.
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    note("Waiting for another download of this file, which holds " + path.string());
    flock(lock.descriptor(), LOCK_EX);
  }
  return lock;
}

void HubCache::reject_link_to_elsewhere(const io::Path& path) const {
  if (!is_symlink(path) || exists(path)) return;
  const io::Path target = (path.parent_path() / read_symlink(path)).lexically_normal();
  const io::Path in_cache = target.lexically_relative(root_.lexically_normal());
  if (!in_cache.empty() && *in_cache.begin() != "..") return;
  detail::reject_file(path, "this link leads to {}, which is missing; restore that, or remove the link",
                      target.string());
}

void HubCache::link_shared_blob(const std::string& etag, const std::string& xet_hash) const {
  const io::Path shared = root_ / "blobs" / xet_hash.substr(0, 2) / xet_hash;
  if (!is_hash(etag) || access(shared.c_str(), R_OK) != 0 || !is_regular_file(shared)) return;
  // A hard link needs no entry in the store's manifest, and survives its garbage collection.
  std::error_code ignored;
  if (has_hash(detail::File::for_reading(shared), etag)) create_hard_link(shared, blob(etag), ignored);
}

void HubCache::add_to_snapshot(const std::string& etag, const io::Path& path, bool tries_link,
                               bool is_new_blob) const {
  if (exists(path)) return;
  detail::create_folder(path.parent_path());
  try {
    if (tries_link) return replace_with_link(blob(etag).lexically_relative(path.parent_path()), path);
  } catch (const io::WriteError&) {  // The file system may have no links. Any other fault shows again below.
  }
  if (is_new_blob) return detail::move_into_place(blob(etag), path);
  create_atomically(path, folder_ / "blobs", [&](const io::Path& partial) {
    copy_file(blob(etag), partial);
    detail::File::for_reading(partial).sync();
  });
}

}  // namespace gradus::apps
