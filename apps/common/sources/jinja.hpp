#pragma once

// Renders a Jinja template with minja, as `transformers` sets Jinja up. A template is a stranger's program, so it
// runs in a process of its own, within limits of time and memory.

#include <sys/types.h>

#include <ctime>
#include <string>

#include "gradus/io/json.hpp"

namespace gradus::apps {

class Jinja {
 public:
  static constexpr unsigned kMostSeconds = 5;              ///< Of the processor, for one text
  static constexpr std::size_t kMostMemory = 512'000'000;  ///< In bytes
  static constexpr std::size_t kMostAdded = 1'000'000;  ///< Bytes of text, beyond four times those of the variables

  /// `now` is the time that the template's strftime_now tells.
  Jinja(const std::string& source, const std::tm& now);
  Jinja(const Jinja&) = delete;
  Jinja& operator=(const Jinja&) = delete;
  ~Jinja();

  std::string render(const detail::Json& variables) const;

 private:
  int socket_ = -1;
  pid_t child_ = -1;
};

}  // namespace gradus::apps
