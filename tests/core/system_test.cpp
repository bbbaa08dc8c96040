#include <filesystem>
#include <fstream>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

/// A folder laid out as /sys/fs/cgroup.
class FakeGroups {
 public:
  explicit FakeGroups(const std::string& membership) { write("membership", membership); }
  FakeGroups(const FakeGroups&) = delete;
  FakeGroups& operator=(const FakeGroups&) = delete;
  ~FakeGroups() { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }

  detail::ControlGroups read() const { return detail::ControlGroups(root_, root_ / "membership"); }

 private:
  std::filesystem::path root_ = std::filesystem::temp_directory_path() / fmt::format("gradus-groups-{}", getpid());
};

TEST_CASE("a container's CPU quota limits the threads") {
  const FakeGroups groups("0::/");
  groups.write("cpu.max", "max 100000");
  CHECK(groups.read().cpus() == kInf);
  const int unlimited = detail::usable_cpus(groups.read());
  groups.write("cpu.max", "200000 100000");
  CHECK(groups.read().cpus() == 2);
  CHECK(detail::usable_cpus(groups.read()) == std::min(2, unlimited));
  groups.write("cpu.max", "50000 100000");
  CHECK(detail::usable_cpus(groups.read()) == 1);
}

TEST_CASE("the tightest limit on the way to the root counts") {
  const FakeGroups groups("0::/pods/ours");
  groups.write("pods/cpu.max", "300000 100000");
  groups.write("pods/ours/cpu.max", "800000 100000");
  groups.write("pods/memory.max", "max");
  groups.write("pods/ours/memory.max", "1048576");
  CHECK(groups.read().cpus() == 3);
  CHECK(detail::usable_memory_bytes(groups.read()) == 1048576);
}

TEST_CASE("version 1 control groups are read too") {
  const FakeGroups groups("5:memory:/job\n4:cpu,cpuacct:/job");
  groups.write("cpu/cpu.cfs_quota_us", "-1");
  groups.write("cpu/cpu.cfs_period_us", "100000");
  groups.write("cpu/job/cpu.cfs_quota_us", "250000");
  groups.write("cpu/job/cpu.cfs_period_us", "100000");
  groups.write("memory/job/memory.limit_in_bytes", "4096");
  CHECK(groups.read().cpus() == 2.5);
  CHECK(groups.read().memory_bytes() == 4096);
}

}  // namespace
}  // namespace gradus::testing
