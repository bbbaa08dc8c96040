#pragma once

// Direct logit attribution. The last stream is a sum of what each part wrote, and with the last norm's divisor held
// fixed, a logit is linear in it.

#include "common/instances/models.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

/// What turns the last stream into logits, on the host.
struct Readout {
  Tensor<float> stream, logits;  ///< [time, dim] and [time, vocab]
  Tensor<float> unembedding;     ///< [vocab, dim]
  Tensor<float> gain, bias;      ///< Of the last norm. Only LayerNorm has a bias.
};

using Attributions = std::vector<Inspection::Attribution>;

/// At each position: the likeliest tokens, the one that comes next or those that were asked about, and the average
/// one.
Attributions logits_to_explain(const Inspection& inspection);

/// Fills in the logits and their parts, one part of the model after another.
class Attributor {
 public:
  Attributor(Attributions& attributions, const nn::GptConfig& config, const Readout& readout,
             const Tensor<float>& embeddings);

  /// The outputs are [time, dim]. `heads` is [time, heads, head_dim] and `projection` [dim, heads·head_dim]; a
  /// variant that lacks them leaves them undefined.
  void add_layer(const Tensor<float>& heads, const Tensor<float>& projection, const Tensor<float>& attention_output,
                 const Tensor<float>& ffn_output);

 private:
  Tensor<float> logits_from(const Tensor<float>& written) const;
  void append(const Tensor<float>& parts);

  Attributions& attributions_;
  Index heads_;
  Tensor<Index> positions_;   // [attributions]
  Tensor<float> directions_;  // [attributions, dim]: the logit's gain for each number of the stream
};

/// `attributions` name the positions and the tokens.
template <Floating T, Device D>
Attributions attributed(Attributions attributions, const nn::Gpt<T, D>& model,
                        const nn::Activations<float, D>& activations) {
  const auto copied = [](const Tensor<float, D>& x) {
    return x.defined() ? to_device<Cpu>(x.detach()) : Tensor<float>{};
  };
  const auto captured = [&](const std::string& name) {
    return activations.contains(name) ? copied(activations[name][0]) : Tensor<float>{};
  };
  const auto weight = [&](const std::string& name) {
    for (const auto& parameter : model.parameters()) {
      if (parameter.name == name + ".weight") return copied(parameter.value);
    }
    return Tensor<float>{};
  };
  const nn::GptConfig& config = model.config();
  const auto stream = activations["final"][0];
  const Readout readout{copied(stream), copied(cast<float>(model.logits_of(model.final_norm()(cast<T>(stream))))),
                        weight(config.tie_embeddings ? "embed_tokens" : "lm_head").slice(0, 0, config.vocab),
                        copied(model.final_norm().weight), copied(model.final_norm().bias)};
  Attributor attributor(attributions, config, readout, captured("embeddings"));
  for (const auto& block : model.blocks()) {
    const std::string attention = block.name() + ".self_attn.";
    attributor.add_layer(captured(attention + "heads"), weight(attention + "o_proj"),
                         captured(attention + "output"), captured(block.name() + ".mlp.output"));
  }
  return attributions;
}

}  // namespace gradus::apps
