#pragma once

// Open and memory-mapped files, with errors that name the path.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus {

namespace io {

using Path = std::filesystem::path;

/// A file could not be written, as on a full disk.
class WriteError : public Error {
 public:
  using Error::Error;
};

}  // namespace io

namespace detail {

inline std::string last_system_error() { return std::generic_category().message(errno); }

/// Reports a file that cannot be used, as "path: reason".
template <class... Args>
[[noreturn]] void reject_file(const io::Path& path, Message<Args...> reason, const Args&... args) {
  fail("read", "{}: {}", path.string(), fmt::vformat(format_text(reason), fmt::make_format_args(args...)));
}

[[noreturn]] inline void fail_to_write(const io::Path& path, const std::string& cause = last_system_error()) {
  throw io::WriteError("write", fmt::format("cannot write {}: {}", path.string(), cause));
}

/// An open file. Its errors name `path`.
class File {
 public:
  File(int descriptor, io::Path path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  static File for_reading(const io::Path& path) {
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) reject_file(path, "{}", last_system_error());
    return {descriptor, path};
  }

  static File for_writing(const io::Path& path, int flags) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666);
    if (descriptor < 0) fail_to_write(path);
    return {descriptor, path};
  }

  /// A file without a name, which disappears however the process ends.
  static File temporary() {
    std::string name = (std::filesystem::temp_directory_path() / "gradus-XXXXXX").string();
    const int descriptor = mkstemp(name.data());
    if (descriptor < 0) fail_to_write(name);
    unlink(name.c_str());
    return {descriptor, name};
  }

  int descriptor() const { return descriptor_; }
  const io::Path& path() const { return path_; }

  /// Returns the number of bytes read; 0 at the end of the file.
  std::size_t read(char* target, std::size_t max_bytes) const {
    ssize_t count = 0;
    while ((count = ::read(descriptor_, target, max_bytes)) < 0) {
      if (errno != EINTR) reject_file(path_, "{}", last_system_error());
    }
    return static_cast<std::size_t>(count);
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), std::min<std::size_t>(bytes.size(), 1U << 30));
      if (count < 0 && errno != EINTR) fail_to_write(path_);
      if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  /// Waits until the disk has all that was written. Some file systems cannot promise that, and say EINVAL.
  void sync() const {
    if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write(path_);
  }

 private:
  int descriptor_;
  io::Path path_;
};

/// A whole file as read-only memory.
class MappedFile {
 public:
  explicit MappedFile(const io::Path& path) : MappedFile(File::for_reading(path)) {}

  explicit MappedFile(const File& file) : path_(file.path()) {
    struct stat status {};
    if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) reject_file(path_, "not a plain file");
    size_ = static_cast<std::size_t>(status.st_size);
    if (size_ == 0) return;
    data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (data_ == MAP_FAILED) reject_file(path_, "{}", last_system_error());
  }

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (size_ > 0) munmap(data_, size_);
  }

  const io::Path& path() const { return path_; }
  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  /// Stops the pages read so far from counting as this process's memory. They stay readable.
  void release_pages() const {
    if (size_ > 0) madvise(data_, size_, MADV_DONTNEED);
  }

  /// A clone made without Git LFS has a few lines of text in place of each large file.
  void reject_lfs_pointer() const {
    if (!bytes().starts_with("version https://git-lfs")) return;
    reject_file(path_, "this is a Git LFS pointer and not the file itself; run `git lfs pull`");
  }

 private:
  io::Path path_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace detail

}  // namespace gradus
