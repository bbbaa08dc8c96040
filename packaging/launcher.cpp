// bin/NAME of the archive: starts the build of NAME that suits this CPU, or the one that GRADUS_ISA names.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

const char* best_instruction_set() {
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_bf16 = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vl") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return !has_avx2 ? "baseline" : has_bf16 ? "avx512bf16" : "avx2";
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::string self(4096, '\0');
  const ssize_t length = readlink("/proc/self/exe", self.data(), self.size());
  if (length <= 0) {
    std::perror("Gradus cannot find its own folder through /proc/self/exe");
    return 1;
  }
  self.resize(static_cast<std::size_t>(length));
  const std::size_t slash = self.rfind('/');
  const char* const chosen = std::getenv("GRADUS_ISA");
  const std::string level = chosen != nullptr && *chosen != '\0' ? chosen : best_instruction_set();
  const std::string program = self.substr(0, slash) + "/../libexec/gradus/" + level + self.substr(slash);
  execv(program.c_str(), argv);
  std::perror(("Keep the archive's folder whole, and GRADUS_ISA unset or baseline, avx2 or avx512bf16. " + program)
                  .c_str());
  return 2;
}
