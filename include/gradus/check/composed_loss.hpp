#pragma once

// A reference for a model's loss: the model itself, with basic ops in place of the fused ones.

#include "gradus/derivatives/composed_forms.hpp"
#include "gradus/nn/module.hpp"

namespace gradus::check {

/// `model.loss(ids, targets)`, from basic ops. That goes for the fused ops in a variant of your own too.
template <class Model, Device D>
requires std::derived_from<Model, nn::ModuleOf<typename Model::parameter_type, D>>
auto composed_loss(const Model& model, const Tensor<Index, D>& ids, const Tensor<Index, D>& targets) {
  enable_higher_derivatives<typename Model::parameter_type, D>();
  const detail::ScopedValue unfused(detail::autograd_state().is_unfused, true);
  return model.loss(ids, targets);
}

}  // namespace gradus::check
