#pragma once

// The Muon optimiser: momentum, orthogonalised by Newton-Schulz iteration.

#include <algorithm>
#include <cmath>

#include "gradus/optim/newton_schulz.hpp"
#include "gradus/optim/optimizer.hpp"

namespace gradus {
namespace optim {

/// Momentum whose direction is orthogonalised, for a hidden layer's matrices. The defaults are PyTorch's.
struct MuonOptions {
  double lr = 1e-3;
  double momentum = 0.95;
  double weight_decay = 0.1;
  bool nesterov = true;
  Index ns_steps = 5;
  /// Scale a step by 0.2·√max(rows, columns), to about AdamW's size, in place of √max(1, rows / columns).
  bool match_adamw = false;
  /// If positive, as in NorMuon: the decay of a second moment for each neuron, which evens out the neurons' steps.
  double neuron_beta2 = 0;
};

}  // namespace optim

namespace detail {

struct DivideByNorm {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x, R squares) const {
    return x / maximum(sqrt(squares), R(1e-7));
  }
};

struct SquareOfDirection {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return x * x;
  }
};

template <>
struct Rule<optim::MuonOptions> {
  static void check(const optim::MuonOptions& o) {
    check_lr_and_weight_decay("muon", o.lr, o.weight_decay);
    require(o.momentum >= 0 && o.momentum < 1 && o.ns_steps >= 0 && o.ns_steps < 100, "muon",
            "momentum must be in [0, 1) and ns_steps in [0, 100); got {} and {}", o.momentum, o.ns_steps);
    require(o.neuron_beta2 >= 0 && o.neuron_beta2 < 1, "muon", "neuron_beta2 must be in [0, 1); got {}",
            o.neuron_beta2);
  }

  template <std::floating_point P, Device D>
  static void prepare(const optim::MuonOptions& o, Slot<P, D>& slot) {
    const auto& value = slot.parameter.value;
    require(value.rank() >= 2, "muon", "a parameter must be a matrix or a kernel; got '{}', {}",
            slot.parameter.name, value.shape());
    slot.first = zeros_like(value);
    if (o.neuron_beta2 > 0)
      slot.second = zeros<P, D>({larger(as_matrix(value.shape())[0], as_matrix(value.shape())[1])});
  }

  /// Matrices of one shape go through the iteration as a batch, in bf16 where the device is faster in it.
  template <std::floating_point P, Device D>
  static void update(const optim::MuonOptions& o, Slots<P, D> slots, const StepControl* control) {
    while (!slots.empty()) {
      const Shape shape = as_matrix(slots.front()->parameter.value.shape());
      const auto group_end = std::stable_partition(slots.begin(), slots.end(), [&](const auto* slot) {
        return as_matrix(slot->parameter.value.shape()) == shape;
      });
      const auto max_batch = static_cast<int>(
          std::clamp<Index>(D::kChunkElements / larger(shape.numel(), 1), 1, UpdateBatch<P>::kCapacity));
      for_each_batch(
          Slots<P, D>(slots.begin(), group_end), Access::kUpdateMatrices,
          [&](const UpdateBatch<P>& batch, Index /*width*/) {
            if constexpr (std::same_as<P, float> && D::kMayHaveFastBf16) {
              if (D::has_fast_bf16()) return update_batch<bf16, D>(o, batch, shape, control);
            }
            update_batch<P, D>(o, batch, shape, control);
          },
          max_batch);
      slots.erase(slots.begin(), group_end);
    }
  }

 private:
  /// A kernel [out, in, taps...] is the matrix [out, in·taps].
  static Shape as_matrix(const Shape& shape) { return {shape[0], shape.product(1, shape.rank())}; }

  template <Floating X, Device D, std::floating_point P>
  static void update_batch(const optim::MuonOptions& o, const UpdateBatch<P>& batch, const Shape& shape,
                           const StepControl* control) {
    if (shape.numel() == 0) return;
    auto directions = Tensor<X, D>::empty(shape.inserted(0, batch.count));
    const auto squares = Tensor<P, D>::empty({batch.count, shape[0], 1});
    D::template rows<P>(batch.rows(), shape[1],
                        MuonDirection<P, X>{batch, control, directions.mutable_data(), squares.mutable_data(),
                                            P(o.momentum), o.nesterov});
    const auto totals = [&] { return wide_sum_to(squares, {batch.count, 1, 1}); };
    D::template rows<P>(batch.rows(), 1,
                        ShrinkHugeDirections<P, X>{directions.mutable_data(), squares.mutable_data(),
                                                   totals().data(), shape[0], shape[1]});
    map_into(directions, DivideByNorm{}, directions, totals());
    directions = newton_schulz(std::move(directions), o.ns_steps);
    const auto factors = o.neuron_beta2 > 0 ? neuron_factors(o, batch, directions, control) : Tensor<P, D>{};

    const auto rows = static_cast<double>(shape[0]), columns = static_cast<double>(shape[1]);
    const double gain =
        o.match_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
    D::template rows<P>(batch.rows(), shape[1],
                        MuonUpdate<P, X>{batch, control, directions.data(), o.lr, o.weight_decay, gain,
                                         data_or_null(factors), shape[0] < shape[1]});
  }

  /// Neurons lie along a matrix's longer side. Along the other, orthogonalising has made the norms equal already.
  template <Floating X, Device D, std::floating_point P>
  static Tensor<P, D> neuron_factors(const optim::MuonOptions& o, const UpdateBatch<P>& batch,
                                     const Tensor<X, D>& directions, const StepControl* control) {
    const Shape neurons = directions.shape().with(directions.size(1) < directions.size(2) ? 1 : 2, 1);
    const auto factors = wide_sum_to(map<P>("square", SquareOfDirection{}, directions), neurons);
    const Index count = neurons.product(1, 3);
    D::template rows<P>(batch.count, count,
                        NeuronFactors<P>{batch, control, factors.mutable_data(), count, P(o.neuron_beta2)});
    return factors;
  }
};

}  // namespace detail

namespace optim {

/// Muon for the hidden matrices and kernels, and AdamW for embeddings, gains and biases.
template <std::floating_point P, Device D = Cpu>
struct Muon : Optimizer<P, D> {
  explicit Muon(nn::Parameters<P, D> parameters, const MuonOptions& options = {},
                const AdamWOptions& adamw_options = {}) {
    const auto rest = std::stable_partition(parameters.begin(), parameters.end(),
                                            [](const auto& entry) { return entry.role == nn::Role::kMatrix; });
    require(rest != parameters.begin(), "muon", "no parameter is a hidden matrix or a kernel; use AdamW");
    this->add_group({parameters.begin(), rest}, options);
    this->add_group({rest, parameters.end()}, adamw_options);
  }
  Muon(std::initializer_list<Tensor<P, D>> tensors, const MuonOptions& options,
       const AdamWOptions& adamw_options = {})
      : Muon(as_parameters(tensors), options, adamw_options) {}
};

}  // namespace optim
}  // namespace gradus
