#pragma once

// Processes the passages of text files in parallel, with results in file order.

#include <atomic>
#include <future>
#include <limits>
#include <span>
#include <vector>

#include "gradus/backend/cpu/threads.hpp"
#include "gradus/data/corpus/passages.hpp"

namespace gradus::detail {

/// Consecutive passages, as one thread's task.
struct Chunk {
  std::vector<Passage> passages;
  std::size_t weight = 0;
  std::vector<TokenId> ids;
  std::exception_ptr error;
};

/// Reads on the calling thread, while the others work on what it read before. Results and errors come in the order
/// of the files, so they do not depend on the number of threads.
class PassagePipeline {
 public:
  using Work =
      FunctionRef<std::size_t, const Passage&, std::vector<TokenId>&>;  // The first is the worker's number.
  using Finish = FunctionRef<const Chunk&>;

  PassagePipeline(const data::ReadOptions& options, Work work, Finish finish)
      : options_(options), work_(work), finish_(finish) {}

  /// One reader cannot feed more than 32 workers, and each worker has a cache.
  static std::size_t workers() { return static_cast<std::size_t>(std::min(cpu::threads(), 32)); }

  /// Stops after the passage that reaches `max_bytes`, and then returns false.
  bool run(const std::vector<io::Path>& files, const data::Tokenizer& tokenizer,
           Index max_bytes = std::numeric_limits<Index>::max()) {
    struct LimitReached {};
    Index total = 0, done = 0;
    for (const io::Path& file : files) total += stored_size(file);
    PassageReader reader(options_, tokenizer);
    try {
      for (const io::Path& file : files) {
        const Index size = stored_size(file);
        reader.read(file, [&](Passage& passage, double share) {
          max_bytes -= std::ssize(passage.text);
          if (add(std::move(passage)) && options_.on_progress) {
            options_.on_progress(done + static_cast<Index>(share * static_cast<double>(size)), total);
          }
          if (max_bytes <= 0) throw LimitReached{};
        });
        done += size;
      }
    } catch (const LimitReached&) {
      drain();
      return false;
    } catch (const Error&) {
      if (!is_finishing_) drain();  // An earlier passage's error comes first.
      throw;
    }
    drain();
    return true;
  }

 private:
  /// Returns true if that filled a batch.
  bool add(Passage&& passage) {
    passage.number = passages_++;
    if (next_.empty() || next_.back().weight >= kPassageBytes) next_.emplace_back();
    const std::size_t weight = passage.text.size() + sizeof passage;
    next_.back().weight += weight;
    next_.back().passages.push_back(std::move(passage));
    next_weight_ += weight;
    if (next_weight_ < kPassageBytes * std::clamp<std::size_t>(8 * workers(), 32, 128)) return false;
    submit_batch();
    return true;
  }

  void submit_batch() {
    is_finishing_ = true;
    if (running_.valid()) running_.get();
    const std::vector<Chunk> finished = std::exchange(current_, std::exchange(next_, {}));
    next_weight_ = 0;
    const auto policy = workers() > 1 && !current_.empty() ? std::launch::async : std::launch::deferred;
    running_ = std::async(policy, [this] { work_on_batch(); });
    for (const Chunk& chunk : finished) {
      if (chunk.error) std::rethrow_exception(chunk.error);
      finish_(chunk);
    }
    is_finishing_ = false;
  }

  void drain() {
    submit_batch();
    submit_batch();
  }

  void work_on_batch() {
    std::atomic<std::size_t> taken = 0;
    cpu::parallel_for(static_cast<Index>(workers()), [&](Index worker) {
      for (std::size_t index = 0; (index = taken++) < current_.size();) {
        try {
          for (Passage& passage : current_[index].passages) work_on(worker, passage, current_[index].ids);
        } catch (...) {
          current_[index].error = std::current_exception();
        }
      }
    });
  }

  void work_on(Index worker, Passage& passage, std::vector<TokenId>& ids) const {
    if (passage.is_json) passage.take_field(options_.text_field);
    try {
      work_(static_cast<std::size_t>(worker), passage, ids);
    } catch (const Error& error) {
      reject_file(passage.place(), "{}", error.reason());
    }
    passage.ids_end = ids.size();
  }

  const data::ReadOptions& options_;
  Work work_;
  Finish finish_;
  std::vector<Chunk> next_, current_;
  std::size_t next_weight_ = 0;
  Index passages_ = 0;
  bool is_finishing_ = false;
  std::future<void> running_;  // Last, so that it is waited for before the rest is destroyed.
};

}  // namespace gradus::detail
