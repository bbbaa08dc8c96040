#pragma once

// A trainer's part in data parallelism. In a process on its own, all of it does nothing.

#include <functional>
#include <memory>

#include "gradus/train/data_parallel.hpp"

namespace gradus {
namespace train {

struct TrainerOptions {
  bool may_record = true;          ///< Whether a GPU may record the update as a graph, and replay it
  Processes* processes = nullptr;  ///< Those that share each update. They divide the recipe's `accumulate` passes.
  bool shards_optimizer = false;   ///< Whether they divide the optimiser's state and its work too: ZeRO stage 1
};

}  // namespace train

namespace detail {

template <std::floating_point P, Device D>
class Replicas {
  train::Processes single_process_;

 public:
  /// `forward` is any one pass.
  Replicas(const nn::ModuleOf<P, D>& model, optim::Optimizer<P, D>& optimizer, Index all_passes,
           const train::TrainerOptions& options, std::function<void()> forward)
      : processes(options.processes != nullptr ? *options.processes : single_process_),
        passes(all_passes / processes.count),
        is_replayed(!D::kIsHost && options.may_record && processes.count == 1),
        shards(options.shards_optimizer && processes.count > 1
                   ? std::make_unique<Shards<P, D>>(optimizer, processes)
                   : nullptr),
        data_parallel_(model, processes),
        forward_(std::move(forward)) {
    require(passes > 0 && passes * processes.count == all_passes, "train",
            "accumulate counts the passes of all processes, so it must be a multiple of {}; got {}",
            processes.count, all_passes);
  }

  void before_forward(Index pass) {
    if (pass == 0) data_parallel_.begin(passes, [this] { nn::Scalars<P, D>().collect(forward_); });
    if (pass > 0 && between_passes) between_passes();
  }

  void before_backward(Index pass) {
    if (pass == passes - 1) data_parallel_.before_last_backward();
  }

  /// Sums the gradients and the loss over the processes.
  void all_reduce(const Tensor<P, D>& loss) { data_parallel_.finish(loss); }

  /// With a sharded optimiser, each process has updated only its share.
  void exchange_weights() {
    if (shards) data_parallel_.exchange_weights(*shards);
  }

  nn::NamedNumbers average(const nn::NamedNumbers& own) const { return data_parallel_.average(own); }

  /// Whether all processes have the same weights. They must all ask together.
  bool are_in_sync() const { return data_parallel_.is_in_step(); }

  train::Processes& processes;
  const Index passes;      ///< Of this process, in one update
  const bool is_replayed;  ///< Whether the update may run as a graph, without its host code
  /// Null unless the optimiser is sharded. It frees memory before the gradients' buckets take theirs.
  const std::unique_ptr<Shards<P, D>> shards;
  /// Where the processes may agree to abandon the update, by throwing.
  std::function<void()> between_passes{};

 private:
  train::DataParallel<D, P> data_parallel_;
  std::function<void()> forward_;
};

}  // namespace detail
}  // namespace gradus
