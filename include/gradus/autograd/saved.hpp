#pragma once

// A tensor that an op keeps for its backward function.

#include "gradus/autograd/grad_mode.hpp"
#include "gradus/tensor/internals.hpp"

namespace gradus {

/// Reading it after its values have changed is an error.
template <Element T, Device D>
class Saved {
 public:
  Saved() = default;
  explicit Saved(Tensor<T, D> tensor)
      : tensor_(std::move(tensor)), version_(tensor_.defined() ? tensor_.version() : 0) {
    detail::Internals::resolve(tensor_);
  }

  const Tensor<T, D>& operator*() const {
    if (tensor_.defined() && tensor_.version() != version_) {
      fail(detail::autograd_state().running_op,
           "a tensor of shape {} that backward needs was changed in place after the forward pass", tensor_.shape());
    }
    return tensor_;
  }
  const Tensor<T, D>* operator->() const { return &**this; }

 private:
  Tensor<T, D> tensor_;
  Index version_ = 0;
};

}  // namespace gradus
