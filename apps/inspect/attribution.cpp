#include "inspect/attribution.hpp"

namespace gradus::apps {

Attributions logits_to_explain(const Inspection& inspection) {
  Attributions all;
  for (std::size_t position = 0; position < inspection.ids.size(); ++position) {
    std::vector<Index> ids;
    const auto add = [&](std::optional<Index> id) {
      if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
    };
    for (const auto& prediction : inspection.depths.back()[position].top_predictions) add(prediction.id);
    if (position + 1 < inspection.ids.size()) {
      add(inspection.ids[position + 1]);
    } else {
      add(inspection.answer);
      add(inspection.foil);
    }
    add(Inspection::kAverageToken);
    for (const Index id : ids) all.push_back({static_cast<Index>(position), id});
  }
  return all;
}

Attributor::Attributor(Attributions& attributions, const nn::GptConfig& config, const Readout& readout,
                       const Tensor<float>& embeddings)
    : attributions_(attributions), heads_(config.heads) {
  const auto average_row = mean(readout.unembedding, 0), average_logits = mean(readout.logits, -1);
  std::vector<Index> positions;
  std::vector<Tensor<float>> rows;
  for (auto& [position, id, logit, parts] : attributions) {
    const bool is_average = id == Inspection::kAverageToken;
    logit = is_average ? average_logits.at({position}) : readout.logits.at({position, id});
    positions.push_back(position);
    rows.push_back((is_average ? average_row : readout.unembedding[id]).unsqueeze(0));
  }
  positions_ = Tensor<Index>::from({std::ssize(positions)}, positions);
  const auto unembedding = cat(rows, 0);

  // Subtracting the stream's mean is the same as subtracting the direction's.
  const auto centred = [&](const Tensor<float>& x) { return readout.bias.defined() ? x - mean(x, -1, true) : x; };
  const auto divisor = sqrt(mean(square(centred(readout.stream)), -1, true) + config.norm_eps);
  directions_ = centred(unembedding * readout.gain) / index_select(divisor, 0, positions_);
  append(logits_from(embeddings));
  append(readout.bias.defined() ? sum(unembedding * readout.bias, -1) : zeros(positions_.shape()));
}

void Attributor::add_layer(const Tensor<float>& heads, const Tensor<float>& projection,
                           const Tensor<float>& attention_output, const Tensor<float>& ffn_output) {
  auto by_head = zeros({positions_.size(0), heads_});
  if (heads.defined() && projection.defined() && heads.size(1) == heads_ &&
      heads[0].numel() == projection.size(-1)) {
    const auto at_positions = index_select(heads, 0, positions_);
    by_head = sum(matmul(directions_, projection).reshape(at_positions.shape()) * at_positions, -1);
  }
  append(by_head);
  append(logits_from(attention_output) - sum(by_head, -1));
  append(logits_from(ffn_output));
}

Tensor<float> Attributor::logits_from(const Tensor<float>& written) const {
  return sum(index_select(written, 0, positions_) * directions_, -1);
}

void Attributor::append(const Tensor<float>& parts) {
  const Numbers values = parts.to_vector();
  const Index count = parts.numel() / parts.size(0);
  auto next = values.begin();
  for (Inspection::Attribution& attribution : attributions_) {
    attribution.parts.insert(attribution.parts.end(), next, next + count);
    next += count;
  }
}

}  // namespace gradus::apps
