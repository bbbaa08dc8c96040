#pragma once

// Named parameters and saved state, as modules give them to optimisers and checkpoints.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gradus/autograd/autograd.hpp"

namespace gradus::nn {

/// What a parameter is, which decides its optimiser group.
enum class Role {
  kMatrix,     ///< A hidden layer's matrix or a convolution's kernel, which Muon updates.
  kEmbedding,  ///< A table with a row for each token or position.
  kOther,      ///< Gains, biases and very small matrices.
};

/// A shape such as [1, 1, dim] is a vector that broadcasts, and no kernel.
inline Role usual_role(const Shape& shape) {
  return shape.rank() == 2 || (shape.rank() > 2 && shape[0] > 1) ? Role::kMatrix : Role::kOther;
}

/// A trainable tensor, with its optimiser settings.
template <std::floating_point P, Device D = Cpu>
struct Parameter {
  // Not an aggregate: g++ 12 crashes on a list of them if one member's default reads another.
  Parameter(std::string parameter_name, const Tensor<P, D>& tensor)
      : Parameter(std::move(parameter_name), tensor, usual_role(tensor.shape())) {}
  Parameter(std::string parameter_name, const Tensor<P, D>& tensor, Role parameter_role,
            std::optional<double> parameter_adam_lr = {})
      : name(std::move(parameter_name)), value(tensor), role(parameter_role), adam_lr(parameter_adam_lr) {}

  std::string name;
  Tensor<P, D> value;
  Role role;
  /// If set, every optimiser trains this parameter with Adam at this rate and without weight decay.
  std::optional<double> adam_lr;
  /// An optional mask of active rows, [rows, 1], or columns, [1, columns]. Where it is 0, a step leaves the weights
  /// unchanged and zeros the momentum.
  Tensor<P, D> live;
  bool is_frozen = false;  ///< By nn::freeze. Optimisers and checkpoints then leave it out.
  /// A table of which a step reads few rows. AdamW then skips the rows whose gradient is all zeros, as SparseAdam
  /// does.
  bool is_sparse = false;
  /// If defined, the one-element λ of a penalty λ·Σ|value|. After each step the values move toward zero by the
  /// learning rate times λ, and stop there.
  Tensor<P, D> l1;
};

template <std::floating_point P, Device D = Cpu>
using Parameters = std::vector<Parameter<P, D>>;

/// LoRA's term of a linear layer, scale·b·a, which nn::add_lora fills in.
template <std::floating_point P, Device D = Cpu>
struct Adapter {
  Tensor<P, D> a{}, b{};  ///< [rank, in] and [out, rank]
  double scale = 1;
};

/// One of the tensors that saving a module or an optimiser stores. Integer ones are counters.
template <std::floating_point P, Device D = Cpu>
struct StateEntry {
  std::string name;
  std::variant<Tensor<P, D>, Tensor<Index, D>> value;
};

template <std::floating_point P, Device D = Cpu>
using State = std::vector<StateEntry<P, D>>;

/// The parameters that need a gradient but have none, because they are disconnected from the loss.
template <std::floating_point P, Device D>
std::vector<std::string> missing_gradients(const Parameters<P, D>& parameters) {
  std::vector<std::string> names;
  for (const auto& parameter : parameters) {
    if (parameter.value.needs_grad() && !parameter.value.has_grad()) names.push_back(parameter.name);
  }
  return names;
}

}  // namespace gradus::nn
