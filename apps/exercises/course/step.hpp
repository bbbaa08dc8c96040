#pragma once

// A checker is a list of steps. The first one that fails gives its hint, and ends the check.

#include <functional>
#include <string>

namespace gradus::course {

struct Hint {
  std::string text;
};

/// Runs `body`, and prints the title if it returns. A crash or an endless loop ends the program with a hint.
void step(const std::string& title, const std::function<void()>& body,
          const char* if_endless = "look for a loop that never ends");

inline void expect(bool holds, const std::string& hint) {
  if (!holds) throw Hint{hint};
}

/// While set, steps that pass print nothing.
void set_quiet(bool is_quiet);

}  // namespace gradus::course
