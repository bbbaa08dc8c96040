#pragma once

// Notices when a student's file calls the library's version of what it should write.

#include <cxxabi.h>

#include <fstream>
#include <memory>
#include <vector>

#include "exercises/course/step.hpp"

namespace gradus::course {

/// `object_file` is not optimised, so it has a symbol for each function that it calls. `names` are within `gradus`.
inline void expect_own_work(const char* object_file, const std::vector<std::string>& names) {
  std::ifstream file(object_file, std::ios::binary);
  expect(file.is_open(), std::string("cannot read ") + object_file + "; run make exercise again");
  for (std::string text; std::getline(file, text, '\0');) {
    const std::size_t start = text.find("_Z");
    if (start == std::string::npos) continue;
    const std::unique_ptr<char, void (*)(void*)> readable(
        abi::__cxa_demangle(&text[start], nullptr, nullptr, nullptr), std::free);
    const std::string symbol = readable ? readable.get() : "";
    for (const std::string& name : names) {
      for (const char* follows : {"<", "(", "::", "["})
        expect(symbol.find("gradus::" + name + follows) == std::string::npos,
               "you use the library's " + name + "; write your own");
    }
  }
}

}  // namespace gradus::course
