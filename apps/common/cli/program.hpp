#pragma once

// What all programs share: the common flags, output and exit statuses.

#include <string>

#include "common/cli/flags.hpp"
#include "common/cli/progress.hpp"
#include "gradus/core/function_ref.hpp"
#include "gradus/io/json.hpp"

namespace gradus::apps {

using detail::Json;

/// A run or a check that started well and did not succeed. The exit status is 1; other errors are bad input, and 2.
class Failure : public Error {
 public:
  explicit Failure(const std::string& reason) : Error("run", reason) {}
};

struct GpuStatus {
  std::optional<std::string> problem;  ///< Why none can be used
  bool has_fast_bf16 = false, is_emulated = false;
  bool is_built = true;  ///< Whether the program has the CUDA backend
};

struct CommonFlags {
  Index threads = 0, seed = 0;
  std::string device = "auto", dtype = "auto", attention_kernel = "deterministic";
  double memory_limit = 0;
  bool json = false, tf32 = false;
  Index local_rank = 0, local_count = 1;  ///< Among the processes that share this machine

  void declare(Flags& flags);

  /// Sets the thread count, and replaces each "auto" with a choice. `find_gpu` is asked only if a GPU may be used.
  void resolve(GpuStatus (*find_gpu)());
};

/// Runs a program, and turns its errors into a message and an exit status.
int guarded(const char* program, detail::FunctionRef<> body);

/// To standard output. A terminal gets control characters spelled out.
void print(const std::string& text);
void print_json(const Json& object);

/// For text that has our own colours, and nothing of the user's.
void print_with_escapes(const std::string& text);

}  // namespace gradus::apps
