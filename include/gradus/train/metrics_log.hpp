#pragma once

// Writes a run's losses and rates, one line for each step.

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "gradus/io/file.hpp"

namespace gradus::train {

/// metrics.jsonl: one JSON object a line.
class MetricsLog {
 public:
  /// Continues after the first `kept` bytes. Later lines are of steps that a resumed run does again.
  MetricsLog(const io::Path& path, Index kept) : file_(detail::File::for_writing(path, O_APPEND)) {
    const detail::MappedFile before(file_);
    const std::size_t whole_lines = before.bytes().substr(0, static_cast<std::size_t>(kept)).rfind('\n') + 1;
    size_ = static_cast<Index>(whole_lines);
    if (ftruncate(file_.descriptor(), size_) != 0) detail::fail_to_write(path);
  }

  /// The names must need no escaping. A value that is not finite is written as null.
  void add(Index step, const std::vector<std::pair<std::string, double>>& values) {
    std::string line = fmt::format("{{\"step\": {}", step);
    for (const auto& [name, value] : values) {
      line += fmt::format(", \"{}\": {}", name, std::isfinite(value) ? fmt::format("{:.9g}", value) : "null");
    }
    line += "}\n";
    file_.write(line);
    size_ += std::ssize(line);
  }

  /// Waits for the disk, and returns the size for a checkpoint to note.
  Index sync() const {
    file_.sync();
    return size_;
  }

 private:
  detail::File file_;
  Index size_ = 0;
};

}  // namespace gradus::train
