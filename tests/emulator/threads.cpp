// A block's threads as fibers. Each runs until it has to wait, and a warp runs as far ahead as it can, so that code
// which lacks a barrier goes wrong in one of the two orders.

#undef _FORTIFY_SOURCE  // It forbids a longjmp to another stack.

#include "emulator/threads.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <span>
#include <vector>

#include "emulator/machine.hpp"

namespace gradus::emulator {

namespace {

constexpr int kWarp = 32, kMostThreads = 256;
constexpr std::size_t kStackBytes = std::size_t{128} << 10;

enum class State { kReady, kWaitsForWarp, kWaitsForBlock, kDone };

struct Fiber {
  std::jmp_buf resume;
  State state = State::kDone;
  bool is_started = false;
  std::vector<char> stack;
};

class Scheduler {
 public:
  void run_block(const std::function<void()>& kernel) {
    kernel_ = &kernel;
    std::memset(shared.data(), 0xFF, sizeof shared);
    const std::span block(fibers_.data(), static_cast<std::size_t>(position.threads));
    for (Fiber& fiber : block) fiber.is_started &= fiber.state == State::kDone;  // A fault may have stranded it.
    release(block);
    const int warps = (position.threads + kWarp - 1) / kWarp;
    while (fault().empty()) {
      for (int i = 0; i < warps; ++i) run_warp(settings().runs_backwards ? warps - 1 - i : i);
      if (all_are(block, State::kDone)) return;
      if (!all_are(block, State::kWaitsForBlock)) report_fault("only some threads reached a barrier or a shuffle");
      release(block);
    }
  }

  // NOLINTBEGIN(cert-err52-cpp): swapcontext makes a system call on every switch.
  void wait(State state) {
    Fiber& fiber = current();
    fiber.state = state;
    if (_setjmp(fiber.resume) == 0) _longjmp(home_, 1);
  }

  std::array<double, kMostThreads> offered{}, exchanged{};
  std::array<double, kWarp> shared{};

 private:
  Fiber& current() { return fibers_.at(static_cast<std::size_t>(position.thread)); }

  static bool all_are(std::span<Fiber> fibers, State state) {
    return std::all_of(fibers.begin(), fibers.end(), [state](const Fiber& fiber) { return fiber.state == state; });
  }

  static void release(std::span<Fiber> fibers) {
    for (Fiber& fiber : fibers) fiber.state = State::kReady;
  }

  void run_warp(int warp) {
    const int first = warp * kWarp, lanes = std::min(kWarp, position.threads - first);
    const std::span fibers(fibers_.data() + first, static_cast<std::size_t>(lanes));
    while (true) {
      for (int i = 0; i < lanes; ++i) {
        position.thread = first + (settings().runs_backwards ? lanes - 1 - i : i);
        resume(current());
      }
      if (lanes < kWarp || !all_are(fibers, State::kWaitsForWarp)) return;
      std::copy_n(offered.begin() + first, kWarp, exchanged.begin() + first);
      release(fibers);
    }
  }

  [[gnu::noinline]] void resume(Fiber& fiber) {
    if (_setjmp(home_) != 0) return;
    if (fiber.is_started) _longjmp(fiber.resume, 1);
    fiber.stack.resize(kStackBytes);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fiber.stack.data(), 0, kStackBytes};
    makecontext(&start, serve, 0);
    setcontext(&start);
  }
  // NOLINTEND(cert-err52-cpp)

  static void serve();

  std::array<Fiber, kMostThreads> fibers_{};
  std::jmp_buf home_{};
  const std::function<void()>* kernel_ = nullptr;
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;
  return *instance;
}

void Scheduler::serve() {
  Scheduler& self = scheduler();
  self.current().is_started = true;
  while (true) {
    (*self.kernel_)();
    self.wait(State::kDone);
  }
}

}  // namespace

const double* exchange_in_warp(double value) {
  const auto thread = static_cast<std::size_t>(position.thread);
  scheduler().offered.at(thread) = value;
  scheduler().wait(State::kWaitsForWarp);
  return &scheduler().exchanged.at(thread - thread % kWarp);
}

void wait_for_block() { scheduler().wait(State::kWaitsForBlock); }

void* shared_memory() { return scheduler().shared.data(); }

namespace {
alignas(16) std::array<char, std::size_t{228} << 10> row_memory;
std::size_t row_size = 0;
}  // namespace

void* shared_row() { return row_memory.data(); }

bool admit_access(const void* address, std::size_t bytes, bool is_store) {
  const std::size_t in_row =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(shared_row());
  const bool is_shared = in_row < row_memory.size();
  if (is_shared && in_row + bytes > row_size) report_fault("an access beyond the block's shared row");
  if (observer != nullptr && !is_shared) observer->on_access(address, bytes, is_store);
  const bool is_aligned = (reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0;
  if (!is_aligned) report_fault("a misaligned access of " + std::to_string(bytes) + " bytes");
  return is_aligned;
}

cudaError_t start_grid(unsigned blocks, unsigned threads, unsigned row_bytes, cudaStream_t stream,
                       std::function<void()> kernel, const std::type_info& signature) {
  if (!settings().has_driver) return cudaErrorInsufficientDriver;
  if (settings().architecture < 70) return cudaErrorNoKernelImageForDevice;
  if (blocks == 0 || blocks > 0x7FFFFFFF || threads == 0 || threads > kMostThreads)
    return cudaErrorInvalidConfiguration;
  if (static_cast<int>(row_bytes) + 1024 > shared_bytes_in_sm()) return cudaErrorInvalidValue;
  ++counts().kernel_launches;
  return enqueue(stream, [=, kernel = std::move(kernel), &signature] {
    const auto run_block = [&](unsigned block) {
      position = {0, static_cast<int>(threads), block, blocks};
      std::memset(row_memory.data(), 0xFF, row_size = row_bytes);
      scheduler().run_block(kernel);
    };
    if (observer != nullptr) return observer->run_grid(signature, blocks, run_block);
    for (unsigned i = 0; i < blocks; ++i) run_block(settings().runs_backwards ? blocks - 1 - i : i);
  });
}

}  // namespace gradus::emulator
