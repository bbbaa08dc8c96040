#pragma once

// The hyperparameters of training, and the optimiser that they describe.

#include <optional>
#include <string>

#include "gradus/optim/adamw.hpp"
#include "gradus/optim/muon.hpp"
#include "gradus/optim/registry.hpp"
#include "gradus/optim/schedule.hpp"
#include "gradus/optim/sgd.hpp"

namespace gradus::train {

/// How a model is trained.
struct Recipe {
  Index steps = 800;
  Index batch = 16;                ///< Sequences, or other examples, in one pass
  Index accumulate = 1;            ///< Passes in one update, over all processes
  bool recompute = false;          ///< See Gpt::set_recompute.
  std::string optimizer = "muon";  ///< "muon", "adamw", "sgd" or a registered one
  std::optional<double> lr{};      ///< The optimiser's usual rate, if unset
  double adam_lr = 0.01;           ///< Under Muon, the rate for all but the hidden matrices
  double momentum = 0.9;           ///< Of Muon and SGD, and Adam's β₁
  double beta2 = 0.99;
  Index ns_steps = 5;                         ///< Rounds of Muon's orthogonalisation
  std::optional<double> weight_decay{};       ///< Of matrices and embeddings
  double clip = 1;                            ///< The largest gradient norm; 0 for no limit
  std::optional<Index> warmup{};              ///< A fiftieth of the steps, if unset
  std::string decay = "linear";               ///< "linear", "cosine" or "none"
  double hold = 0.2;                          ///< The share of the steps after the warm-up that keep the full rate
  double final_factor = 0;                    ///< The rate at the end, over the full rate
  std::optional<Index> document_separator{};  ///< See Gpt::set_document_separator.
  double neuron_beta2 = 0.95;                 ///< See MuonOptions.
  /// Adam's rate for sparse tables, over that of the other embeddings. They have neither momentum nor weight decay.
  double table_lr_factor = 4;
  /// If positive, the first steps score only so many classes (sampled_softmax.hpp), and a step updates only the
  /// rows of the embeddings that it used.
  Index sampled_classes = 0;

  /// The sample doubles after 60% and after 85% of the run. The last 4% score all classes, for which this gives 0.
  Index sample_size(Index step) const {
    const auto is_past = [&](Index percent) { return 100 * (step + 1) > percent * steps; };
    return is_past(96) ? 0 : sampled_classes * (is_past(85) ? 4 : (is_past(60) ? 2 : 1));
  }

  Index sequences_in_step() const { return batch * accumulate; }
  double peak_lr() const {
    if (const auto own = detail::rule_defaults(optimizer)) return lr.value_or(own->lr);
    return lr.value_or(optimizer == "muon" ? 0.02 : (optimizer == "adamw" ? 0.003 : 0.1));
  }
  double decay_of_weights() const {
    if (const auto own = detail::rule_defaults(optimizer))
      return weight_decay.value_or(own->weight_decay.value_or(0));
    // SGD's is part of the gradient, which the usual 0.1 would swamp.
    return weight_decay.value_or(optimizer == "sgd" ? 0 : 0.1);
  }

  optim::Schedule schedule() const {
    require(decay == "linear" || decay == "cosine" || decay == "none", "recipe",
            "decay must be linear, cosine or none; got '{}'", decay);
    const optim::Decay falling = decay == "linear" ? optim::Decay::kLinear : optim::Decay::kCosine;
    return {steps, warmup.value_or(steps / 50), decay == "none" ? optim::Decay::kNone : falling, final_factor,
            hold};
  }
};

/// Gains and biases get no weight decay. Muon takes the hidden matrices and leaves the rest to AdamW.
template <std::floating_point P, Device D>
optim::Optimizer<P, D> make_optimizer(const nn::Parameters<P, D>& parameters, const Recipe& recipe) {
  const auto& registered = detail::group_adders<P, D>();
  const auto own = registered.find(recipe.optimizer);
  require(recipe.optimizer == "muon" || recipe.optimizer == "adamw" || recipe.optimizer == "sgd" ||
              own != registered.end(),
          "recipe", "the optimizer must be muon, adamw or sgd, or registered for this type and device; got '{}'",
          recipe.optimizer);
  optim::Optimizer<P, D> optimizer;
  const bool uses_adam = own == registered.end() && recipe.optimizer != "sgd";
  const double adam_lr = recipe.optimizer == "muon" ? recipe.adam_lr : recipe.peak_lr();
  for (const nn::Role role : {nn::Role::kMatrix, nn::Role::kEmbedding, nn::Role::kOther}) {
    auto group = parameters;
    std::erase_if(
        group, [&](const auto& parameter) { return parameter.role != role || (uses_adam && parameter.is_sparse); });
    for (auto& parameter : group) parameter.is_sparse |= role == nn::Role::kEmbedding && recipe.sampled_classes > 0;
    const double lr = recipe.peak_lr(), decay = role == nn::Role::kOther ? 0 : recipe.decay_of_weights();
    if (own != registered.end()) {
      own->second(optimizer, group, {lr, decay, recipe.momentum, recipe.beta2});
    } else if (recipe.optimizer == "sgd") {
      optimizer.add_group(group, optim::SgdOptions{.lr = lr, .momentum = recipe.momentum, .weight_decay = decay});
    } else if (recipe.optimizer == "muon" && role == nn::Role::kMatrix) {
      optimizer.add_group(group, optim::MuonOptions{.lr = lr,
                                                    .momentum = recipe.momentum,
                                                    .weight_decay = decay,
                                                    .ns_steps = recipe.ns_steps,
                                                    .neuron_beta2 = recipe.neuron_beta2});
    } else {
      optimizer.add_group(
          group, optim::AdamWOptions{
                     .lr = adam_lr, .beta1 = recipe.momentum, .beta2 = recipe.beta2, .weight_decay = decay});
    }
  }
  auto tables = parameters;
  std::erase_if(tables, [&](const auto& parameter) { return !uses_adam || !parameter.is_sparse; });
  if (!tables.empty())
    optimizer.add_group(
        tables, optim::AdamWOptions{
                    .lr = adam_lr * recipe.table_lr_factor, .beta1 = 0, .beta2 = recipe.beta2, .weight_decay = 0});
  return optimizer;
}

}  // namespace gradus::train
