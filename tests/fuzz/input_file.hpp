#pragma once

#include <cstdint>
#include <cstdlib>

#include "gradus/io/file.hpp"

namespace gradus::testing {

/// A path that holds these bytes until the next call.
inline io::Path input_file(const std::uint8_t* bytes, std::size_t size) {
  static const detail::File file = detail::File::temporary();
  if (lseek(file.descriptor(), 0, SEEK_SET) != 0) std::abort();
  file.write({reinterpret_cast<const char*>(bytes), size});
  if (ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0) std::abort();
  return fmt::format("/dev/fd/{}", file.descriptor());
}

}  // namespace gradus::testing
