#pragma once

// A reference for a GPT's loss: the same parameters, with basic ops in place of the fused ones.

#include <map>
#include <string>

#include "gradus/nn/gpt.hpp"
#include "gradus/nn/lora.hpp"

namespace gradus {
namespace detail {

template <std::floating_point T, Device D>
class ComposedGpt {
 public:
  using Value = Tensor<T, D>;

  explicit ComposedGpt(const nn::Gpt<T, D>& model) : model_(model), config_(model.config()) {
    for (const auto& parameter : model.parameters()) parameters_[parameter.name] = parameter.value;
    for (const auto& [name, adapter] : adapters_of(model)) {
      Value& weight = parameters_[name + ".weight"];
      weight = weight + matmul(adapter.b, adapter.a) * adapter.scale;
    }
  }

  Value loss(const Tensor<Index, D>& ids, const Tensor<Index, D>& targets) const {
    const Value table = parameter("embed_tokens.weight");
    Value x = embedding<T>(ids, table), angles;
    if (config_.embedding_norm) x = composed::rms_norm(x, {}, config_.norm_eps);
    if (config_.bigrams > 0)
      x = x + embedding<T>(bigram_rows(ids, config_.bigrams), parameter("embed_mixer.bigrams"));
    if (config_.is_gpt2()) {
      x = x + parameter("embed_positions.weight").slice(0, 0, ids.size(1));
    } else {
      angles = rope_table_of<T, D>(config_, ids.size(1));
    }
    std::vector<Value> auxiliary_losses;
    Index layer = 0;
    for (const nn::Block<T, D>& block : model_.blocks()) {
      const std::string path = block.name() + ".";
      x = x + attend(*block.attention, path + "self_attn.", normalise(path + "input_layernorm", x), angles,
                     config_.window_of(layer++), ids);
      x = x + feed_forward(*block.ffn, path + "mlp.", normalise(path + "post_attention_layernorm", x), x,
                           auxiliary_losses);
      auxiliary_losses.push_back(block.attention->take_auxiliary_loss());
    }
    Value total = composed::linear_cross_entropy(normalise("norm", x),
                                                 config_.tie_embeddings ? table : parameter("lm_head.weight"),
                                                 targets, {}, config_.vocab);
    for (const Value& auxiliary : auxiliary_losses) {
      if (auxiliary.defined() && model_.is_training()) total = total + auxiliary.reshape({});
    }
    return total;
  }

 private:
  /// Undefined if the model has none of that name.
  Value parameter(const std::string& name) const {
    return parameters_.contains(name) ? parameters_.at(name) : Value{};
  }

  Value project(const std::string& layer, const Value& x) const {
    return composed::linear(x, parameter(layer + ".weight"), parameter(layer + ".bias"));
  }

  Value normalise(const std::string& layer, const Value& x) const {
    const Value weight = parameter(layer + ".weight");
    return config_.is_gpt2() ? composed::layer_norm(x, weight, parameter(layer + ".bias"), config_.norm_eps)
                             : composed::rms_norm(x, weight, config_.norm_eps);
  }

  Value attend(nn::Attention<T, D>& layer, const std::string& path, const Value& x, const Value& angles,
               Index window, const Tensor<Index, D>& ids) const {
    if (nn::Variant(config_.attention).name() != "standard") return layer.forward(x, {.rope = angles, .ids = ids});
    const auto heads = [&](const std::string& name) {
      Value y = project(path + name + "_proj", x).reshape({x.size(0), x.size(1), -1, config_.head_dim()});
      if (const Value gain = parameter(path + name + "_norm.weight"); gain.defined())
        y = composed::rms_norm(y, gain, config_.norm_eps);
      if (name == "v" && config_.value_embeddings)
        y = y + embedding<T>(ids, parameter(path + "embed_values")).reshape(y.shape());
      if (name != "v" && angles.defined()) y = composed::rope(y, angles);
      if (name == "k" && config_.key_offset)
        y = composed::token_shift(
            y, slow_key_channels<T, D>(config_).slice(0, config_.heads, config_.heads + config_.kv_heads));
      return y.transpose(1, 2);
    };
    const Value mixed = composed::attention(heads("q"), heads("k"), heads("v"), {.causal = true, .window = window});
    return project(path + "o_proj", mixed.transpose(1, 2).flatten(2));
  }

  Value feed_forward(nn::Ffn<T, D>& layer, const std::string& path, const Value& x, const Value& stream,
                     std::vector<Value>& auxiliary_losses) const {
    const auto gate_up = [&] { return cat({project(path + "gate_proj", x), project(path + "up_proj", x)}, -1); };
    const std::string name = nn::Variant(config_.ffn).name();
    if (name == "swiglu") return project(path + "down_proj", composed::gated(gate_up()));
    if (name == "gelu")
      return project(path + "down_proj", unary<GeluTanh>("activation", project(path + "up_proj", x)));
    if (name == "relu2")
      return project(path + "down_proj", unary<ReluSquared>("activation", project(path + "up_proj", x)));
    if (name != "dsmfn") {
      Value y = layer.forward(x, stream);
      auxiliary_losses.push_back(layer.take_auxiliary_loss());
      return y;
    }

    const auto& dsmfn = static_cast<const nn::Dsmfn<T, D>&>(layer);
    const nn::DsmfnConfig& options = dsmfn.config;
    const Value alpha = route(options, path, x, stream, auxiliary_losses), scores = parameter(path + "mask_scores");
    if (!options.scales_gate()) {
      const Value mask = straight_through(dsmfn.mask(), scores);
      return project(path + "down_proj", composed::gated_branches(gate_up(), alpha, mask, options.combine));
    }
    const Value mask = options.mask == nn::DsmfnConfig::Mask::kSoft ? 2 * sigmoid(scores) : scores;
    const Value units = silu(project(path + "gate_proj", x) * mask.flatten()) * project(path + "up_proj", x);
    return project(path + "down_proj", combine_branches(units, alpha, {}, options.combine));
  }

  /// What multiplies each of DSMFN's branches. Those that a token does not choose get 0.
  Value route(const nn::DsmfnConfig& options, const std::string& path, const Value& x, const Value& stream,
              std::vector<Value>& auxiliary_losses) const {
    Value logits = zeros<T, D>(x.shape().with(-1, options.branches));
    if (options.has_router) {
      const Value moments = composed::mean_and_deviation(options.routes_on_stream ? stream : x);
      logits = project(path + "router_out", silu(project(path + "router_in", moments)));
    }
    if (options.has_linear_router) logits = logits + project(path + "router_linear", x);
    const Value alpha = softmax(logits);
    const bool concatenates = options.combine == Combine::kConcat;
    if (options.active == 0) return alpha * (concatenates ? options.branches : 1);

    const Value chosen = zeros_like(alpha), by_token = chosen.reshape({-1, options.branches});
    topk_mask(alpha.detach().reshape(by_token.shape()), options.active, by_token);
    auxiliary_losses.push_back(sum(mean(by_token, 0) / options.active * mean(alpha.reshape(by_token.shape()), 0)) *
                               options.branches * options.balance);
    const Value kept = alpha * chosen;
    if (options.active == 1) return kept * options.branches;
    return kept / sum(kept, -1, true) * (concatenates ? options.active : 1);
  }

  const nn::Gpt<T, D>& model_;
  const nn::GptConfig& config_;
  std::map<std::string, Value> parameters_;
};

}  // namespace detail

namespace check {

/// `model.loss(ids, targets)` from basic ops. A variant of your own has no unfused form, and runs unchanged.
template <std::floating_point T, Device D>
Tensor<T, D> composed_loss(const nn::Gpt<T, D>& model, const Tensor<Index, D>& ids,
                           const Tensor<Index, D>& targets) {
  require(model.config().dropout == 0 || !model.is_training(), "composed_loss",
          "a model with dropout must be in eval mode");
  require(ids.rank() == 2 && ids.size(1) <= model.config().context, "composed_loss",
          "ids must be [batch, at most {}]; got {}", model.config().context, ids.shape());
  return detail::ComposedGpt<T, D>(model).loss(ids, targets);
}

}  // namespace check
}  // namespace gradus
