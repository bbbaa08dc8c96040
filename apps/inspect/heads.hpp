#pragma once

// Each attention head's vectors on the prompt, and its scores on random text.

#include "common/instances/models.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

/// While it lives, it keeps what the layers give to attention.
template <Device D>
class AttentionInputs final : public detail::Taps<float, D> {
 public:
  using Value = Tensor<float, D>;

  explicit AttentionInputs(Inspection& inspection) : inspection_(inspection) {}

  bool wants(std::string_view name) const override { return name == "weights"; }
  Value visit(std::string_view /*name*/, const Value& value) override { return value; }

  Value attend(const Value& q, const Value& k, const Value& v, const AttentionOptions<float, D>& options) override {
    for (std::size_t index = 0; index < inspection_.layers.size(); ++index) {
      if (this->module != fmt::format("layers.{}.self_attn", index)) continue;
      Inspection::Layer& layer = inspection_.layers[index];
      layer.queries = on_host(q);
      layer.keys = on_host(k);
      layer.values = on_host(v);
      layer.scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.size(3))));
      layer.window = options.window;
      layer.changes_scores = options.bias.defined() || options.mask.defined() || options.softcap > 0 ||
                             options.first_key.defined() || options.end_key.defined() || !options.causal;
    }
    return composed::attention(q, k, v, options);
  }

 private:
  Inspection& inspection_;
};

/// Nothing, if the page would grow too large.
template <Floating T, Device D>
void record_head_vectors(const nn::Gpt<T, D>& model, Inspection& inspection) {
  constexpr Index kMaxNumbers = 16'000'000;
  const nn::GptConfig& config = model.config();
  const Index time = std::ssize(inspection.ids);
  if (config.layers * time * (config.heads + 2 * config.kv_heads) * config.head_dim() > kMaxNumbers) return;
  AttentionInputs<D> inputs(inspection);
  model.hidden(Tensor<Index, D>::from({1, time}, inspection.ids));
}

/// For each head, the mean weight that the queries from `first` on give to the key `distance` before them.
inline Numbers mean_weight_at(const Numbers& weights, const Shape& shape, Index first, Index distance) {
  const Index batch = shape[0], heads = shape[1], time = shape[2];
  Numbers means(static_cast<std::size_t>(heads));
  for (Index matrix = 0; matrix < batch * heads; ++matrix) {
    for (Index query = first; query < time; ++query) {
      const float weight = weights[static_cast<std::size_t>((matrix * time + query) * time + query - distance)];
      means[static_cast<std::size_t>(matrix % heads)] += weight / static_cast<float>(batch * (time - first));
    }
  }
  return means;
}

/// In the repeat, an induction head looks at the token after this one's earlier copy.
template <Floating T, Device D>
void score_heads(const nn::Gpt<T, D>& model, Inspection& inspection) {
  const auto has_weights = [](const Inspection::Layer& layer) { return !layer.attention.empty(); };
  if (inspection.probes.empty() || std::ranges::none_of(inspection.layers, has_weights)) return;
  std::vector<Index> ids;
  for (const auto& probe : inspection.probes) ids.insert(ids.end(), probe.begin(), probe.end());
  const Index time = std::ssize(inspection.probes.front()), period = time / 2;
  nn::Activations<float, D> seen;
  seen.capture("layers.*.self_attn.weights").run([&] {
    model.hidden(Tensor<Index, D>::from({std::ssize(inspection.probes), time}, ids));
  });
  for (std::size_t index = 0; index < inspection.layers.size(); ++index) {
    Inspection::Layer& layer = inspection.layers[index];
    if (!has_weights(layer)) continue;
    const auto weights = seen[fmt::format("layers.{}.self_attn.weights", index)];
    const Numbers values = on_host(weights);
    layer.induction = mean_weight_at(values, weights.shape(), period, period - 1);
    layer.previous_token = mean_weight_at(values, weights.shape(), 1, 1);
  }
}

}  // namespace gradus::apps
