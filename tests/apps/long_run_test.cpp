#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "support/programs.hpp"

// With GRADUS_LONG set, as the label `slow` has it, these run at full length.
namespace gradus::testing {
namespace {

bool is_long() { return std::getenv("GRADUS_LONG") != nullptr; }

/// The step of the newest checkpoint; 0 without one.
Index saved_step(const io::Path& run) {
  Index step = 0;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(run / "checkpoints", missing)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("step_")) step = std::max<Index>(step, std::stoll(name.substr(5)));
  }
  return step;
}

TEST_CASE("after kill -9 at random moments, a run equals an unbroken one") {
  const Workspace work;
  const int kills = is_long() ? 200 : 12;
  const std::string flags = fmt::format("--steps {} --dropout 0.1 --eval-every 7 --resume ", 50 * kills);
  Rng rng{3};
  // Only a kill that follows a new checkpoint counts. Every fourth round adds one during the start.
  for (int round = 0, counted = 0; counted < kills; ++round) {
    const Index before = saved_step(work / "killed");
    const pid_t child =
        work.start(std::string("exec ") + Workspace::kTrain + flags + "--save-every 1 --out killed");
    for (int tries = 0; round % 4 != 0 && saved_step(work / "killed") == before; ++tries) {
      REQUIRE(tries < 60'000);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(rng.below(20'000)));
    kill(child, SIGKILL);
    REQUIRE(work.wait(child).status == -SIGKILL);
    counted += saved_step(work / "killed") > before ? 1 : 0;
    if (exists(work / "killed/model")) CHECK(work.run("generate killed --tokens 1").status == 0);
  }
  MESSAGE(kills, " kills, each after new progress, up to step ", saved_step(work / "killed"));
  work.train(flags + "--save-every 1000 --out killed").json();
  work.train(flags + "--save-every 1000 --out calm").json();
  CHECK(work.are_identical("calm", "killed"));
}

#ifdef __linux__
TEST_CASE("memory stays flat") {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // Huge pages come by chance, 2 MB at a time.
  // ASan would hold freed memory back, up to 256 MB.
  setenv("ASAN_OPTIONS", "quarantine_size_mb=0:thread_local_quarantine_size_kb=0", 0);
  const Workspace work;
  const auto peak_kb = [&](Index steps) {
    const pid_t child =
        work.start(fmt::format("exec {}--layers 1 --dim 16 --batch 1 --threads 1 --dropout 0.1 --steps {} "
                               "--eval-every 100 --save-every 500 --overwrite --out run",
                               Workspace::kTrain, steps));
    // The kernel's own report at the exit would count this process, of which the child began as a copy.
    long peak = 0;
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
      const std::string facts = detail::read_system_file(fmt::format("/proc/{}/status", child));
      if (const auto at = facts.find("VmHWM:"); at != std::string::npos) peak = std::stol(facts.substr(at + 6));
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    REQUIRE(status == 0);
    REQUIRE(peak > 0);
    return peak;
  };
  const long early = peak_kb(1000), late = peak_kb(is_long() ? 100'000 : 6000);
  MESSAGE(early, " kB after 1,000 steps, and ", late, " at the end");
  CHECK(late < early + 1024);
}
#endif

}  // namespace
}  // namespace gradus::testing
