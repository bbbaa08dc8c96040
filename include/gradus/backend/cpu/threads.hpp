#pragma once

// The thread pool behind the CPU backend's parallel loops.

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "gradus/backend/cpu/isa.hpp"
#include "gradus/core/error.hpp"
#include "gradus/core/function_ref.hpp"
#include "gradus/core/system.hpp"

namespace gradus::cpu {
namespace detail {

using namespace gradus::detail;
using Task = FunctionRef<Index>;

/// Workers spin briefly and then sleep: a step has hundreds of loops, and waking a thread takes longer than many.
class ThreadPool {
 public:
  /// Never destroyed, so that tensors work in the destructors of other statics. A forked child has none of the
  /// workers, so it leaves their pool behind and starts another.
  static ThreadPool& instance() {
    static ThreadPool*& pool = []() -> ThreadPool*& {
      static auto* current = new ThreadPool(usable_cpus(), nullptr);
      on_fork(nullptr, nullptr, [] { current = new ThreadPool(current->size(), current); });
      return current;
    }();
    return *pool;
  }

  int size() const { return size_.load(std::memory_order_relaxed); }

  void resize(int threads) {
    while (busy_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    stopping_ = true;
    publish(0);
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
    stopping_ = false;
    size_ = threads;
    busy_.store(false, std::memory_order_release);
  }

  /// Runs task(0..count). Returns false, with nothing done, if another loop has the pool.
  bool try_run(Index count, Task task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> release(
        &busy_, [](std::atomic<bool>* busy) { busy->store(false, std::memory_order_release); });
    if (stand_in != nullptr) return stand_in(count, task);
    const auto team = static_cast<int>(smaller(count, size()));  // Further threads would only get in the way.
    start_workers(team);
    task_ = &task;
    team_.store(team, std::memory_order_relaxed);
    for (int thread = 0; thread < team; ++thread) {
      range(thread).next.store(count * thread / team, std::memory_order_relaxed);
      range(thread).end = count * (thread + 1) / team;
    }
    publish(kOpen);
    work(0);
    state_.fetch_and(~kOpen);  // A worker that has not joined by now is not waited for.
    for (int spins = 0; (state_.load(std::memory_order_acquire) & kJoined) != 0; ++spins) back_off(spins);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

  bool (*stand_in)(Index, Task) = nullptr;  ///< Runs the loops in the workers' place, to count their tasks.

 private:
  ThreadPool(int threads, const ThreadPool* inherited) : size_(threads), inherited_(inherited) {}

  /// A thread runs its own range of tasks, whose data is probably in its cache, and then steals from the others.
  struct alignas(64) TaskRange {
    std::atomic<Index> next{0};
    Index end = 0;
  };

  // state_ = loop number · kLoop + (kOpen while workers may join) + the workers inside the loop
  static constexpr std::uint64_t kJoined = 0xFFFF, kOpen = 0x10000, kLoop = 0x20000;
  static constexpr int kSpinsBeforeYield = 2000, kSpinsBeforeSleep = 4000;

  TaskRange& range(int thread) { return ranges_[static_cast<std::size_t>(thread)]; }

  static void back_off(int spins) {
    if (spins < kSpinsBeforeYield) {
      spin_hint();
    } else {
      std::this_thread::yield();
    }
  }

  void start_workers(int team) {
    if (std::cmp_not_equal(ranges_.size(), size()))
      ranges_ = std::vector<TaskRange>(static_cast<std::size_t>(size()));
    for (auto thread = static_cast<int>(workers_.size()) + 1; thread < team; ++thread) {
      // Not a lambda, for which g++ 11 adds a false error after any error in a user's program.
      workers_.emplace_back(&ThreadPool::worker_loop, this, thread, state_ / kLoop);
    }
  }

  void publish(std::uint64_t flags) {
    state_.fetch_add(kLoop + flags);
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void worker_loop(int thread, std::uint64_t last_loop) {
    const FlushDenormals flush;
    while (!stopping_) {
      std::uint64_t state = wait_for_loop_after(last_loop);
      if (thread >= team_.load(std::memory_order_relaxed)) state &= ~kOpen;
      while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) spin_hint();
      last_loop = state / kLoop;
      if ((state & kOpen) == 0) continue;
      work(thread);
      state_.fetch_sub(1, std::memory_order_release);
    }
  }

  std::uint64_t wait_for_loop_after(std::uint64_t loop) {
    const auto arrived = [&] { return state_ / kLoop != loop; };
    for (int spins = 0; spins < kSpinsBeforeSleep && !arrived(); ++spins) back_off(spins);
    if (!arrived()) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, arrived);
      --sleepers_;
    }
    return state_;
  }

  void work(int thread) {
    try {
      const int team = team_.load(std::memory_order_relaxed);
      for (int offset = 0; offset < team; ++offset) {
        TaskRange& tasks = range((thread + offset) % team);
        while (tasks.next.load(std::memory_order_relaxed) < tasks.end) {
          const Index index = tasks.next.fetch_add(1, std::memory_order_relaxed);
          if (index < tasks.end) (*task_)(index);
        }
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
  }

  alignas(64) std::atomic<std::uint64_t> state_{0};
  alignas(64) std::atomic<int> size_;
  std::atomic<int> sleepers_{0}, team_{0};
  std::atomic<bool> busy_{false}, stopping_{false};
  const Task* task_ = nullptr;
  std::vector<TaskRange> ranges_;
  std::vector<std::thread> workers_;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;

 protected:  // clang would call a private member unused, and g++ 11 rejects the attribute for that.
  const ThreadPool* inherited_;  // So that leak checkers can reach it
};

}  // namespace detail

/// By default, the CPUs that this process may use, with a container's limit respected.
inline int threads() { return detail::ThreadPool::instance().size(); }

/// With 1, no thread is ever started. Results never depend on the count.
inline void set_threads(int count) {
  require(count >= 1 && count <= 4096, "set_threads", "the count must be in [1, 4096]; got {}", count);
  detail::ThreadPool::instance().resize(count);
}

/// Runs task(i) for i in [0, count), with denormals flushed. Nested or concurrent loops run on the calling thread.
[[gnu::noinline]] inline void parallel_for(Index count, detail::Task task) {
  const detail::FlushDenormals flush;
  if (count > 1 && threads() > 1 && detail::ThreadPool::instance().try_run(count, task)) return;
  for (Index index = 0; index < count; ++index) task(index);
}

namespace detail {

/// Runs body(first, last) over [0, count) in pieces large enough to be worth scheduling, for items of `cost`
/// elements.
[[gnu::noinline]] inline void parallel_ranges(Index count, Index cost, FunctionRef<Index, Index> body) {
  constexpr Index kElementsPerTask = 8192;
  const Index step = larger(ceil_div(kElementsPerTask, larger(cost, 1)), count / (Index{16} * threads()));
  parallel_for(ceil_div(count, step), [&](Index task) { body(task * step, smaller(count, (task + 1) * step)); });
}

}  // namespace detail
}  // namespace gradus::cpu
