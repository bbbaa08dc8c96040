#pragma once

// Asynchronous all-reduces and broadcasts of tensors.

#include <list>

#include "gradus/autograd/autograd.hpp"
#include "gradus/train/parallel/processes.hpp"

namespace gradus::detail {

/// Adds contiguous tensors up over the processes, in place and in the background. A GPU's go through the host,
/// unless nccl.hpp takes over.
template <Device D>
class TensorSums {
 public:
  explicit TensorSums(train::Processes& processes) : processes_(processes) {}

  void start(const Tensor<float, D>& x) { processes_.start_sum(on_host(x)); }
  void start_broadcast(const Tensor<float, D>& x, Index source) { processes_.start_broadcast(on_host(x), source); }

  void advance() { processes_.advance_sums(); }

  void finish() {
    processes_.finish_sums();
    for (const auto& [x, sums] : copies_)
      D::upload(x.mutable_data(), sums.data(), x.numel() * Index{sizeof(float)});
    copies_.clear();
  }

 private:
  std::span<float> on_host(const Tensor<float, D>& x) {
    if constexpr (D::kIsHost) {
      return x.mutable_span();
    } else {
      return copies_.emplace_back(x, x.to_vector()).second;
    }
  }

  train::Processes& processes_;
  std::list<std::pair<Tensor<float, D>, std::vector<float>>> copies_;
};

}  // namespace gradus::detail
