#pragma once

// The library's exceptions, and `require` and `fail`, which throw them.

#include "gradus/core/fmt.hpp"

#include <stdexcept>
#include <string>
#include <string_view>

namespace gradus {

/// The base of every exception in the library. The message reads `[op] rule; got actual values`.
class Error : public std::runtime_error {
 public:
  [[gnu::cold, gnu::noinline]] Error(std::string_view op, std::string_view reason)
      : std::runtime_error(fmt::format("[{}] {}", op, reason)), reason_start_(op.size() + 3) {}

  /// The message without its `[op]`.
  const char* reason() const { return what() + reason_start_; }

 private:
  std::size_t reason_start_;
};

/// The GPU or its driver has failed. After a fault in a kernel, the process cannot use the GPU again.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A device has no room for a tensor.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// Not a template, so that all errors share its code.
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_error(std::string_view op, fmt::string_view reason,
                                                               fmt::format_args args) {
  throw Error(op, fmt::vformat(reason, args));
}

}  // namespace detail

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, detail::Message<Args...> reason,
                                                 const Args&... args) {
  detail::throw_error(op, detail::format_text(reason), fmt::make_format_args(args...));
}

template <class... Args>
void require(bool condition, std::string_view op, detail::Message<Args...> reason, const Args&... args) {
  if (!condition) fail<Args...>(op, reason, args...);
}

namespace detail {

/// "1.5 GB", for messages.
inline std::string byte_size(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.1f} GB", bytes / 1e9);
  return bytes >= 1e6 ? fmt::format("{:.1f} MB", bytes / 1e6) : fmt::format("{:.1f} kB", bytes / 1e3);
}

}  // namespace detail
}  // namespace gradus
