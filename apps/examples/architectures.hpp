#pragma once

// Four changes to the transformer, on the public interface alone.

#include <gradus/gradus.hpp>
#include <vector>

namespace example {

using namespace gradus;

/// Sandwich norms, as in Gemma 2: a branch's output is normalised too, before it joins the residual stream.
template <Floating T, Device D>
class Sandwich final : public nn::Stack<T, D> {
 public:
  Sandwich(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::Stack<T, D>(config, variant, init) {
    for (Index i = 0; i < config.layers; ++i) {
      after_attention_.emplace_back(config.dim, init / "after_attention" / i, config.norm_eps);
      after_ffn_.emplace_back(config.dim, init / "after_ffn" / i, config.norm_eps);
    }
    this->add(after_attention_, after_ffn_);
  }

  Tensor<T, D> forward(Tensor<T, D> x, nn::Pass<T, D>& pass) override {
    for (std::size_t i = 0; i < this->blocks.size(); ++i) {
      x = x + after_attention_[i](this->blocks[i].attention(x, pass));
      x = x + after_ffn_[i](this->blocks[i].ffn(x, pass));
    }
    return x;
  }

 private:
  std::vector<nn::RmsNorm<T, D>> after_attention_, after_ffn_;
};

/// Gated attention (Qiu et al., 2025): each head's output is multiplied by sigmoid(w·x).
template <Floating T, Device D>
class GatedAttention final : public nn::SelfAttention<T, D> {
 public:
  GatedAttention(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::SelfAttention<T, D>(config, variant, init),
        gate_(config.dim, config.heads, init / "gate_proj", {false, config.init_deviation, nn::Role::kOther}) {
    this->add(gate_);
  }

 private:
  Tensor<T, D> attend(const Tensor<T, D>& x, const Tensor<T, D>& qkv,
                      const nn::Positions<T, D>& positions) override {
    return nn::SelfAttention<T, D>::attend(x, qkv, positions) * sigmoid(gate_(x)).unsqueeze(-1);
  }

  nn::Linear<T, D> gate_;
};

/// A looped transformer (Dehghani et al., 2019): the same blocks run several times.
template <Floating T, Device D>
class Looped final : public nn::Stack<T, D> {
 public:
  static std::vector<nn::Option> options() { return {{"loops", "2", "how often the blocks run"}}; }

  Looped(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::Stack<T, D>(config, variant, init), loops_(variant.integer("loops", 1, 1024)) {}

  Tensor<T, D> forward(Tensor<T, D> x, nn::Pass<T, D>& pass) override {
    for (Index loop = 0; loop < loops_; ++loop) x = nn::Stack<T, D>::forward(x, pass);
    return x;
  }

 private:
  Index loops_;
};

/// Static hyper-connections (Zhu et al., 2024). The residual stream has n copies H, and each branch f learns how to
/// read them, mix them and write to them: H ← mix·H + write·f(read·H). It starts as the plain transformer.
template <Floating T, Device D>
class HyperConnections final : public nn::Stack<T, D> {
 public:
  static std::vector<nn::Option> options() { return {{"copies", "2", "the copies of the residual stream"}}; }

  HyperConnections(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::Stack<T, D>(config, variant, init), n_(variant.integer("copies", 1, 64)) {
    const Index branches = 2 * config.layers;
    const auto identity = eye<Wide<T>, D>(n_);
    const auto in_turn = index_select(identity, 0, remainder(arange<Index, D>(branches), n_));
    read_ = this->add_parameter({"read", in_turn.unsqueeze(1).clone(), nn::Role::kOther});
    mix_ = this->add_parameter({"mix", broadcast_to(identity, {branches, n_, n_}).clone(), nn::Role::kOther});
    write_ = this->add_parameter({"write", ones<Wide<T>, D>({branches, n_, 1}), nn::Role::kOther});
  }

  Tensor<T, D> forward(Tensor<T, D> x, nn::Pass<T, D>& pass) override {
    auto copies = broadcast_to(x.reshape({1, -1}), {n_, x.numel()});  // [n, batch·time·dim]
    Index k = 0;
    const auto connect = [&](const auto& branch) {
      const auto y = branch(matmul(cast<T>(read_[k]), copies).reshape(x.shape()), pass);
      copies = matmul(cast<T>(mix_[k]), copies) + cast<T>(write_[k]) * y.reshape({1, -1});
      ++k;
    };
    for (const auto& block : this->blocks) {
      connect(block.attention);
      connect(block.ffn);
    }
    return mean(copies, 0).reshape(x.shape());
  }

 private:
  Index n_;
  Tensor<Wide<T>, D> read_, mix_, write_;  // For each branch: [1, n], [n, n] and [n, 1]
};

template <Floating T, Device D>
void register_architectures() {
  nn::register_variant<Sandwich<T, D>>("sandwich");
  nn::register_variant<GatedAttention<T, D>>("gated");
  nn::register_variant<Looped<T, D>>("looped");
  nn::register_variant<HyperConnections<T, D>>("hyper");
}

}  // namespace example
