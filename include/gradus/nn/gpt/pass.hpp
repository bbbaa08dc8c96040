#pragma once

// What one forward pass of a GPT carries from block to block: positions, the cache and auxiliary losses.

#include <algorithm>
#include <memory>
#include <vector>

#include "gradus/autograd/recompute.hpp"
#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/ops/fused/cross_entropy.hpp"

namespace gradus::nn {

template <Floating T, Device D = Cpu>
class Pass {
 public:
  using Loss = Tensor<Wide<T>, D>;

  struct Options {
    KvCache<T, D>* cache = nullptr;
    bool takes_losses = false, recomputes = false;
  };

  explicit Pass(Options options = {}) : options_(options) {
    // A rerun would miss replaced activations, and would not run as the composed forms.
    if (!is_grad_enabled() || detail::Taps<Wide<T>, D>::current() != nullptr || detail::is_unfused())
      options_.recomputes = false;
  }

  Positions<T, D> positions;  ///< The embedding sets them.
  KvCache<T, D>* cache() const { return options_.cache; }

  /// layer(x). If `adds`, the result includes `residual`. Each call of attention has its own place in the cache.
  Tensor<T, D> call(Attention<T, D>& layer, const Tensor<T, D>& x, const Tensor<T, D>& residual,
                    bool adds = false) {
    Positions<T, D> own = positions;
    if (cache() != nullptr) {
      if (cache()->layers.size() == attention_calls_) cache()->layers.emplace_back();
      own.cache = &cache()->layers[attention_calls_++];
    }
    const auto y = adds ? layer.add_to_stream(x, own, residual) : layer.forward(x, own);
    if (positions.masks) positions.masks->require_read_by(layer.path());
    take_losses(layer);
    return y;
  }

  Tensor<T, D> call(Ffn<T, D>& layer, const Tensor<T, D>& x, const Tensor<T, D>& residual, bool adds = false) {
    const auto y = adds ? layer.add_to_stream(x, residual) : layer.forward(x, residual);
    take_losses(layer);
    return y;
  }

  /// part.forward(x, pass). Under `set_recompute`, only x is kept, and backward runs the part again.
  template <std::derived_from<Module<T, D>> Part>
  Tensor<T, D> run(const Part& part, const Tensor<T, D>& x) {
    if (options_.recomputes)
      return recomputed(part, x, [part](const Tensor<T, D>& input, Pass& pass) { return pass.run(part, input); });
    const ModuleScope scope(part.name());
    auto earlier = std::exchange(losses_, {});
    const auto y = part.forward(x, *this);
    earlier.push_back(auxiliary_loss());
    losses_ = std::move(earlier);
    return y;
  }

  /// Ends the pass through a stack, for `time` tokens.
  void finish(const Module<T, D>& stack, Index time) {
    require(!options_.recomputes || has_recomputed_, "gpt",
            "there is nothing to recompute; have the stack call a Block or a Branch, or pass.run");
    if (cache() != nullptr) cache()->length += time;
    if (!options_.takes_losses) return;
    for (auto* layer : detail::sublayers_of(stack)) {  // The stack's own, and those of layers that it called itself
      if (std::count(asked_->begin(), asked_->end(), layer) == 0) take_loss(*layer);
    }
  }

  /// The sum of the layers' auxiliary losses so far; or undefined.
  Loss auxiliary_loss() const {
    Loss total;
    for (const Loss& loss : losses_) {
      if (loss.defined()) total = total.defined() ? total + loss : loss;
    }
    return total;
  }

  /// Adds them for each target that is not ignored: once in a mean, and once for each target in a sum. Their sum is
  /// reported as the "aux_loss" of the model at `path`.
  Loss add_auxiliary_losses(Loss total, const Tensor<Index, D>& targets, const CrossEntropyOptions& options,
                            const std::string& path) const {
    if (auto* scalars = Scalars<Wide<T>, D>::current()) {
      const detail::Unobserved scope;
      if (const Loss loss = auxiliary_loss(); loss.defined())
        scalars->add(detail::dotted({path, "aux_loss"}), loss.detach());
    }
    for (const Loss& loss : losses_) {
      if (!loss.defined()) continue;
      if (options.reduce == Reduce::kMean) {
        total = total + loss;
      } else {
        const auto counts = cast<Wide<T>>(targets != options.ignore_index);
        total = total + loss * (options.reduce == Reduce::kSum ? sum(counts) : counts);
      }
    }
    return total;
  }

 private:
  using Hooks = detail::LayerHooks<Wide<T>, D>;

  void take_losses(const Module<T, D>& module) {
    if (!options_.takes_losses) return;
    for (Hooks* layer : detail::sublayers_of(module)) take_loss(*layer);
  }

  void take_loss(Hooks& layer) {
    const auto& is_real = positions.is_real;
    const Loss loss = is_real.defined() ? layer.take_auxiliary_loss_over(is_real) : layer.take_auxiliary_loss();
    if (loss.defined()) losses_.push_back(loss.reshape({}));
    asked_->push_back(&layer);
  }

  Tensor<T, D> recomputed(const Module<T, D>& part, const Tensor<T, D>& x,
                          const std::function<Tensor<T, D>(const Tensor<T, D>&, Pass&)>& forward) {
    std::vector<Tensor<Index, D>> counters;
    for (const auto& entry : part.state()) {
      if (entry.value.index() == 1) counters.push_back(std::get<1>(entry.value));
    }
    Pass fresh = *this;
    fresh.options_.recomputes = false;
    fresh.losses_.clear();
    const auto run = [forward, fresh](const Tensor<T, D>& input) {
      Pass pass = fresh;
      const auto y = forward(input, pass);
      return detail::WithExtra<T, D>{y, pass.auxiliary_loss()};
    };
    const auto [y, loss] = detail::recompute_with_extra<T, D>(run, x, counters);
    losses_.push_back(loss);
    has_recomputed_ = true;
    return y;
  }

  Options options_;
  std::size_t attention_calls_ = 0;
  std::vector<Loss> losses_;
  std::shared_ptr<std::vector<Hooks*>> asked_ = std::make_shared<std::vector<Hooks*>>();  // Copies share it.
  bool has_recomputed_ = false;
};

}  // namespace gradus::nn
