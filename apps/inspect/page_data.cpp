// An inspection as the JSON that the page's scripts read.

#include "common/embedded.hpp"
#include "common/pages/markup.hpp"
#include "common/pages/page.hpp"
#include "gradus/nn/variant.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

namespace {

using detail::Json;

/// Five digits keep the page small.
double rounded(double value) { return std::stod(fmt::format("{:.5g}", value)); }

/// Bytes that are only part of a character are spelled out.
std::string token_text(const data::Tokenizer& tokenizer, Index id) {
  if (id >= tokenizer.size()) return fmt::format("<{}>", id);
  const std::string& bytes = tokenizer.token_bytes(id);
  if (bytes == data::valid_utf8(bytes)) return bytes;
  std::string spelled;
  for (const unsigned char byte : bytes) {
    if (byte < 128) {
      spelled += static_cast<char>(byte);
    } else {
      spelled += fmt::format("\\x{:02x}", byte);
    }
  }
  return spelled;
}

/// A number from 0 to 1, as `digits` letters from '?' to '~'.
void append_letters(std::string& letters, double share, int digits) {
  const long level = std::lround(std::clamp(share, 0.0, 1.0) * static_cast<double>((1L << 6 * digits) - 1));
  for (int digit = digits - 1; digit >= 0; --digit) letters += static_cast<char>('?' + (level >> 6 * digit) % 64);
}

/// Numbers on an even scale from the least to the greatest.
Json packed(std::span<const float> values, int digits) {
  const auto [low, high] = std::ranges::minmax(values);
  std::string letters;
  for (const double value : values) append_letters(letters, high > low ? (value - low) / (high - low) : 0, digits);
  return {{"low", low}, {"high", high}, {"digits", digits}, {"letters", letters}};
}

Json packed_by_head(std::span<const float> values, std::size_t size) {
  Json heads = Json::array();
  for (std::size_t first = 0; first < values.size(); first += size)
    heads.push_back(packed(values.subspan(first, size), 2));
  return heads;
}

Json rounded(const Numbers& values) {
  Json all = Json::array();
  for (const double value : values) all.push_back(rounded(value));
  return all;
}

Json tokens_json(const data::Tokenizer& tokenizer, const std::vector<Index>& ids) {
  Json tokens = Json::array();
  for (const Index id : ids) tokens.push_back({{"id", id}, {"text", token_text(tokenizer, id)}});
  return tokens;
}

/// Each head's lower triangle, row by row.
Json attention_json(const Numbers& weights, std::size_t time) {
  Json heads = Json::array();
  for (std::size_t first = 0; first < weights.size(); first += time * time) {
    std::string letters;
    for (std::size_t query = 0; query < time; ++query) {
      for (std::size_t key = 0; key <= query; ++key)
        append_letters(letters, weights[first + query * time + key], 2);
    }
    heads.push_back(letters);
  }
  return heads;
}

Json depths_json(const Inspection& inspection) {
  Json depths = Json::array();
  for (const auto& states : inspection.depths) {
    Json& row = depths.emplace_back(Json::array());
    for (const Inspection::TokenState& state : states) {
      Json guesses = Json::array();
      for (const auto& [id, probability] : state.top_predictions) {
        guesses.push_back(
            {{"id", id}, {"text", token_text(inspection.tokenizer, id)}, {"p", rounded(probability)}});
        if (&states != &inspection.depths.back()) break;
      }
      row.push_back({{"size", rounded(state.size)},
                     {"gradient", rounded(state.gradient)},
                     {"nextLoss", rounded(state.next_loss)},
                     {"guesses", guesses}});
    }
  }
  return depths;
}

Json layer_json(const Inspection::Layer& layer, std::size_t time, std::size_t head_dim) {
  return {{"attention", attention_json(layer.attention, time)},
          {"queries", packed_by_head(layer.queries, time * head_dim)},
          {"keys", packed_by_head(layer.keys, time * head_dim)},
          {"values", packed_by_head(layer.values, time * head_dim)},
          {"scale", layer.scale},
          {"window", layer.window},
          {"changesScores", layer.changes_scores},
          {"induction", rounded(layer.induction)},
          {"previousToken", rounded(layer.previous_token)},
          {"branchWeights", rounded(layer.branch_weights)},
          {"mask", rounded(layer.mask)},
          {"attentionGradient", rounded(layer.attention_gradient)},
          {"ffnGradient", rounded(layer.ffn_gradient)}};
}

/// For each position, the tokens whose logits are taken apart.
Json attributions_json(const Inspection& inspection) {
  Json positions(inspection.ids.size(), Json::array());
  for (const auto& [position, id, logit, parts] : inspection.attributions) {
    const std::string text = id == Inspection::kAverageToken ? "" : token_text(inspection.tokenizer, id);
    positions[static_cast<std::size_t>(position)].push_back(
        {{"id", id}, {"text", text}, {"logit", logit}, {"parts", packed(parts, 3)}});
  }
  return positions;
}

Json patching_json(const Inspection& inspection) {
  if (!inspection.patching) return {};
  const Inspection::Patching& patching = *inspection.patching;
  return {{"tokens", tokens_json(inspection.tokenizer, inspection.versus)},
          {"onPrompt", patching.on_prompt},
          {"onVersus", patching.on_versus},
          {"stream", patching.stream},
          {"attention", patching.attention},
          {"ffn", patching.ffn},
          {"heads", patching.heads}};
}

Json inspection_json(const Inspection& inspection) {
  Json layers = Json::array();
  for (const Inspection::Layer& layer : inspection.layers)
    layers.push_back(
        layer_json(layer, inspection.ids.size(), static_cast<std::size_t>(inspection.config.head_dim())));
  return {{"tokens", tokens_json(inspection.tokenizer, inspection.ids)},
          {"depths", depths_json(inspection)},
          {"layers", layers},
          {"hasStandardStack", inspection.has_standard_stack()},
          {"probes", inspection.probes},
          {"answer", *inspection.answer},
          {"foil", inspection.foil.value_or(Inspection::kAverageToken)},
          {"attributions", attributions_json(inspection)},
          {"patching", patching_json(inspection)}};
}

}  // namespace

std::string inspection_page(const Inspection& inspection) {
  const nn::GptConfig& config = inspection.config;
  const std::string summary = fmt::format(
      "{} layers of width {}, with {} heads and the feedforward layer {}. It read {} tokens, with a mean loss of "
      "{:.3f}.{}",
      config.layers, config.dim, config.heads, nn::Variant(config.ffn).name(), inspection.ids.size(),
      inspection.loss(),
      inspection.step ? fmt::format(" These are the weights after step {} of an unfinished run.", *inspection.step)
                      : "");
  const std::string body =
      filled(embedded::inspect_html(), {{"summary", escaped(summary)},
                                        {"curves", inspection.curves},
                                        {"data", json_in_script(inspection_json(inspection))}});
  const std::string script = fmt::format("{}{}{}{}", embedded::widgets_js(), embedded::attention_js(),
                                         embedded::causes_js(), embedded::inspect_js());
  return whole_page("Inside " + data::valid_utf8(inspection.name), body, embedded::inspect_css(), script);
}

}  // namespace gradus::apps
