#pragma once

// An asynchronous all-reduce of tensors.

#include <list>

#include "gradus/autograd/tensor.hpp"
#include "gradus/train/processes.hpp"

namespace gradus::detail {

/// Adds contiguous tensors up over the processes, in place and in the background. A GPU's go through the host,
/// unless nccl.hpp takes over.
template <Device D>
class TensorSums {
 public:
  explicit TensorSums(train::Processes& processes) : processes_(processes) {}

  void start(const Tensor<float, D>& x) {
    if constexpr (D::kIsHost) {
      processes_.start_sum(x.mutable_span());
    } else {
      processes_.start_sum(copies_.emplace_back(x, x.to_vector()).second);
    }
  }

  void advance() { processes_.advance_sums(); }

  void finish() {
    processes_.finish_sums();
    for (const auto& [x, sums] : copies_)
      D::upload(x.mutable_data(), sums.data(), x.numel() * Index{sizeof(float)});
    copies_.clear();
  }

 private:
  train::Processes& processes_;
  std::list<std::pair<Tensor<float, D>, std::vector<float>>> copies_;
};

}  // namespace gradus::detail
