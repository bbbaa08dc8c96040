#pragma once

#include <fstream>
#include <string>

#include "gradus/io/atomic_file.hpp"
#include "support/testing.hpp"

namespace gradus::testing {

inline std::string contents(const io::Path& path) { return std::string(detail::MappedFile(path).bytes()); }

/// The bytes of some numbers, as a file would hold them.
template <class Number>
std::string bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

inline std::string llmc_header(std::int32_t magic, std::int32_t version, std::int32_t count) {
  std::vector<std::int32_t> header{magic, version, count};
  header.resize(256);
  return bytes_of(header);
}

/// A new folder that is deleted afterwards.
class TempFolder {
 public:
  explicit TempFolder(const io::Path& parent = std::filesystem::temp_directory_path()) {
    std::string name = (parent / "gradus-test-XXXXXX").string();
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const io::Path& path() const { return path_; }
  io::Path operator/(const io::Path& name) const { return path_ / name; }

  io::Path write(const io::Path& name, std::string_view bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  io::Path path_;
};

}  // namespace gradus::testing
