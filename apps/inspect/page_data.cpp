// An inspection as the JSON that inspect.js reads.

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

/// Each head's lower triangle, row by row. A weight is 0 to 4095, as two letters from '?' to '~'.
Json attention_json(const Numbers& weights, std::size_t time) {
  Json heads = Json::array();
  for (std::size_t first = 0; first < weights.size(); first += time * time) {
    std::string letters;
    for (std::size_t query = 0; query < time; ++query) {
      for (std::size_t key = 0; key <= query; ++key) {
        const long level = std::lround(std::clamp(weights[first + query * time + key], 0.0F, 1.0F) * 4095);
        letters += {static_cast<char>('?' + level / 64), static_cast<char>('?' + level % 64)};
      }
    }
    heads.push_back(letters);
  }
  return heads;
}

Json inspection_json(const Inspection& inspection) {
  Json tokens = Json::array(), depths = Json::array(), layers = Json::array();
  for (const Index id : inspection.ids)
    tokens.push_back({{"id", id}, {"text", token_text(inspection.tokenizer, id)}});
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
  for (const Inspection::Layer& layer : inspection.layers) {
    std::string mask;
    for (const float flag : layer.mask) mask += flag != 0 ? '1' : '0';
    Json branch_weights = Json::array();
    for (const float weight : layer.branch_weights) branch_weights.push_back(rounded(weight));
    layers.push_back({{"attention", attention_json(layer.attention, inspection.ids.size())},
                      {"branchWeights", branch_weights},
                      {"mask", mask},
                      {"attentionGradient", rounded(layer.attention_gradient)},
                      {"ffnGradient", rounded(layer.ffn_gradient)}});
  }
  return {{"tokens", tokens}, {"depths", depths}, {"layers", layers}};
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
  return whole_page("Inside " + data::valid_utf8(inspection.name), body, embedded::inspect_css(),
                    embedded::inspect_js());
}

}  // namespace gradus::apps
