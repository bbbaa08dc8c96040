#pragma once

// What the lessons share: type aliases, checked claims and figures.

#include <string>

#include "common/instances/models.hpp"
#include "common/is_close.hpp"
#include "common/outputs.hpp"
#include "common/pages/figure.hpp"

namespace gradus::apps {

using Floats = Tensor<float>;
using Ids = Tensor<Index>;

/// Checks a lesson's claims, and writes its figure if asked.
class Lesson {
 public:
  /// Runs `body`, and returns the exit status: 1 if a claim is false.
  static int run(int count, const char* const* arguments, void (*body)(Lesson&)) {
    const std::string first = count > 1 ? arguments[1] : "";
    if (count > 1 && (count != 3 || first != "--figure")) {
      fmt::print(first == "--help" ? stdout : stderr, "Usage: {} [--figure FILE.svg]\n", arguments[0]);
      return first == "--help" ? 0 : 2;
    }
    Lesson lesson;
    if (count == 3) lesson.figure_path_ = arguments[2];
    try {
      body(lesson);
    } catch (const Error& error) {
      fmt::print(stderr, "{}\n", error.what());
      return 1;
    }
    return lesson.all_hold_ ? 0 : 1;
  }

  void claim(std::string_view statement, bool holds) {
    fmt::print("{}: {}\n", holds ? "True" : "FALSE", statement);
    all_hold_ = all_hold_ && holds;
  }

  void draw(const std::string& svg) const {
    if (!figure_path_.empty()) detail::write_output(figure_path_, svg);
  }

 private:
  std::string figure_path_;
  bool all_hold_ = true;
};

/// Whether a and b differ by no more than float's rounding explains.
inline bool nearly_equal(const Floats& a, const Floats& b) { return is_close(a, b); }

/// A vector or a matrix, for a figure.
inline figure::Grid grid(std::string name, const Floats& x) {
  return {std::move(name), static_cast<std::size_t>(x.size(-1)), x.to_vector()};
}

}  // namespace gradus::apps
