#include <atomic>
#include <thread>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a parallel loop runs every task once, nested or not") {
  for (const int count : {1, 2, 5}) {
    const ThreadCount threads(count);
    for (const Index tasks : {0, 1, 3, 257}) {
      std::vector<std::atomic<int>> runs(static_cast<std::size_t>(tasks * 3));
      cpu::parallel_for(
          tasks, [&](Index outer) { cpu::parallel_for(3, [&](Index inner) { ++runs[outer * 3 + inner]; }); });
      CHECK(std::count(runs.begin(), runs.end(), 1) == tasks * 3);
    }
  }
}

TEST_CASE("an error in a task reaches the caller, and the pool lives on") {
  const ThreadCount threads(3);
  CHECK_FAILS(cpu::parallel_for(64, [](Index i) { require(i != 50, "task", "number {}", i); }), "[task] number 50");
  std::atomic<Index> total = 0;
  cpu::parallel_for(64, [&](Index i) { total += i; });
  CHECK(total.load() == 64 * 63 / 2);
  CHECK_FAILS(cpu::set_threads(0), "[set_threads]");
}

TEST_CASE("a host program's threads may run loops at the same time") {
  const ThreadCount threads(3);
  std::atomic<Index> total = 0;
  const auto work = [&] {
    for (int round = 0; round < 200; ++round) cpu::parallel_for(10, [&](Index i) { total += i; });
  };
  std::thread other(work);
  work();
  other.join();
  CHECK(total.load() == 2 * 200 * 45);
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST_CASE("kernels flush denormals, and the caller's mode comes back") {
  const volatile float tiny = 1e-30F;
  CHECK((full({1}, 1e-30F) * 1e-10F).item() == 0);
  CHECK(tiny * 1e-10F > 0);
}
#endif

}  // namespace
}  // namespace gradus::testing
