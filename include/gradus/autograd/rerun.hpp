#pragma once

// The state that `recompute` keeps from a function's first run, to repeat that run and to check the repetition.

#include <algorithm>
#include <functional>
#include <vector>

#include "gradus/autograd/autograd.hpp"
#include "gradus/core/draw_log.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus::detail {

inline constexpr const char* kNotDeterministic =
    "the function must do the same when backward runs it again; got another result, so it has state, or something "
    "that it captures was changed or put in another mode";

/// Call before a random counter on the device advances, so that `recompute` can rewind it.
template <Device D>
void note_counter(const Tensor<Index, D>& counter) {
  const auto& storage = Internals::storage(counter);
  ReadLog::for_each_outside(*storage, [&](Reads& reads) {
    const void* address = counter.data();
    reads.tensors.at(storage.get()).is_counter = true;
    for (const auto& known : reads.counters) {
      if (known.address == address) return;
    }
    reads.counters.push_back({address, [counter, before = counter.clone()] {
                                const auto after = counter.clone();
                                counter.copy_(before);
                                return [counter, after] { counter.copy_(after); };
                              }});
  });
}

/// The leaves of the graph created since `since`, and the older nodes that it depends on.
inline std::vector<std::shared_ptr<Node>> captured_nodes(const std::shared_ptr<Node>& root, Index since) {
  std::vector<std::shared_ptr<Node>> found;
  for (const auto& node : reverse_topological_order(root, since)) {
    for_each_dependency(*node, [&](const std::shared_ptr<Node>& source) {
      if (source->created_at < since || source->is_leaf()) found.push_back(source);
    });
  }
  return found;
}

class FirstRun {
 public:
  explicit FirstRun(FunctionRef<> function) {
    const ReadLog read_log(reads_);
    DrawLog draw_log(nullptr);
    function();
    draws_ = std::move(draw_log.draws);
  }

  Index start() const { return reads_.start; }

  /// Runs the function with the first run's random numbers, and returns the time at which it started.
  Index repeat(FunctionRef<> function) {
    for (const auto& [address, read] : reads_.tensors) {
      const auto storage = read.storage.lock();
      require(
          !storage || read.is_counter || storage->version == read.version, "recompute",
          "a tensor of shape {} that the function uses was changed in place, by the function or before backward",
          read.shape);
    }
    std::vector<std::function<void()>> restore_counters;
    restore_counters.reserve(reads_.counters.size());
    for (const auto& counter : reads_.counters) restore_counters.push_back(counter.rewind());
    const Index outer_start = autograd_state().rerun_start;
    const auto restore = [&] {
      autograd_state().rerun_start = outer_start;
      std::for_each(restore_counters.rbegin(), restore_counters.rend(),
                    [](const auto& restore_counter) { restore_counter(); });
    };
    Reads second;
    try {
      const ReadLog read_log(second);
      const DrawLog draw_log(&draws_);
      autograd_state().rerun_start = second.start;
      function();
    } catch (...) {
      restore();
      throw;
    }
    restore();
    for (const auto& [address, read] : second.tensors) {
      const auto storage = read.storage.lock();
      if (!storage || read.is_counter) continue;
      const auto known = reads_.tensors.find(address);
      require(known != reads_.tensors.end() || reads_.was_created_during(storage->created_at), "recompute",
              "the function must use the same tensors when backward runs it again; got a new one of shape {}",
              read.shape);
      if (known != reads_.tensors.end()) known->second.version = read.version;  // It may have repeated a write.
    }
    return second.start;
  }

  /// Both runs must send gradients to the same tensors, apart from their own leaves and any that were frozen since.
  void require_same_nodes(std::vector<const Node*> first, std::vector<const Node*> second,
                          Index second_start) const {
    std::erase_if(first, [&](const Node* node) { return node->is_frozen; });
    std::erase_if(second, [&](const Node* node) { return node->is_frozen || node->created_at >= second_start; });
    std::sort(first.begin(), first.end(), std::less<>{});
    std::sort(second.begin(), second.end(), std::less<>{});
    const auto is_in = [](const auto& nodes, const Node* node) {
      return std::binary_search(nodes.begin(), nodes.end(), node, std::less<>{});
    };
    bool are_same = true;
    for (const Node* node : first)
      are_same = are_same && (is_in(second, node) || reads_.was_created_during(node->created_at));
    for (const Node* node : second) are_same = are_same && is_in(first, node);
    require(are_same, "recompute",
            "the function must use the same tensors when backward runs it again; got one that was replaced or "
            "began to need a gradient");
  }

 private:
  Reads reads_;
  std::vector<DrawLog::Draw> draws_;
};

}  // namespace gradus::detail
