#pragma once

#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "gradus/io/json.hpp"
#include "support/files.hpp"

// Runs the built apps as a user's shell would.

namespace gradus::testing {

using detail::Json;

struct Outcome {
  int status;
  std::string output, errors;

  Json json() const {
    INFO(errors);
    REQUIRE(status == 0);
    return Json::parse(output);
  }

  bool fails_with(int expected_status, std::string_view part) const {
    const bool matches = status == expected_status && errors.find(part) != std::string::npos;
    if (!matches) MESSAGE("status ", status, ": ", errors);
    return matches;
  }
};

/// A folder with some text in text.txt, in which commands run with the apps on their path.
class Workspace : public TempFolder {
 public:
  /// A model that trains in a moment.
  static constexpr const char* kTrain =
      "train_gpt --data text.txt --layers 2 --dim 32 --context 16 --batch 8 --json ";

  Workspace() {
    const std::array words{"the ", "gradient ", "flows ", "back ", "through ", "café ", "layers.\n"};
    Rng rng{11};
    std::string text;
    for (int i = 0; i < 1000; ++i) text += words.at(static_cast<std::size_t>(rng.below(words.size())));
    write("text.txt", text);
  }

  /// The variable GRADUS_APPS names the apps' folder once the tests have left their build.
  pid_t start(const std::string& command, const std::string& name = "last") const {
    const char* moved = std::getenv("GRADUS_APPS");
    const std::string script = fmt::format("cd '{0}' && PATH='{1}':$PATH && exec >{2}.out 2>{2}.err && {3}",
                                           path().string(), moved == nullptr ? GRADUS_APPS : moved, name, command);
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", script.c_str(), nullptr));
    return child;
  }

  Outcome wait(pid_t child, const std::string& name = "last") const {
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents(*this / (name + ".out")),
            contents(*this / (name + ".err"))};
  }

  Outcome run(const std::string& command) const { return wait(start(command)); }

  /// A --data among the flags takes the place of text.txt.
  Outcome train(const std::string& flags) const {
    std::string command = kTrain;
    if (flags.find("--data ") != std::string::npos) command.erase(command.find("--data"), sizeof "--data text.txt");
    return run(command + flags);
  }

  /// Until a run has logged some steps.
  void wait_for_steps(const std::string& run, std::uintmax_t bytes = 200) const {
    const io::Path log = *this / run / "metrics.jsonl";
    for (int tries = 0; tries < 60000 && !(exists(log) && file_size(log) > bytes); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  /// Whether two runs have the same log and model, bit for bit.
  bool are_identical(const std::string& first, const std::string& second) const {
    const auto same = [&](const io::Path& name) {
      return contents(*this / first / name) == contents(*this / second / name);
    };
    return same("metrics.jsonl") && same("model/model.safetensors");
  }
};

}  // namespace gradus::testing
