// An inspection as the JSON that pages/inspect.js reads.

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
  for (const unsigned char byte : bytes)
    byte < 128 ? spelled += static_cast<char>(byte) : spelled += fmt::format("\\x{:02x}", byte);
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

Json inspection_json(const Inspection& seen) {
  Json tokens = Json::array(), depths = Json::array(), layers = Json::array();
  for (const Index id : seen.ids) tokens.push_back({{"id", id}, {"text", token_text(seen.tokenizer, id)}});
  for (const auto& places : seen.depths) {
    Json& row = depths.emplace_back(Json::array());
    for (const Inspection::Place& place : places) {
      Json guesses = Json::array();
      for (const auto& [id, probability] : place.likeliest) {
        guesses.push_back({{"id", id}, {"text", token_text(seen.tokenizer, id)}, {"p", rounded(probability)}});
        if (&places != &seen.depths.back()) break;
      }
      row.push_back({{"size", rounded(place.size)},
                     {"gradient", rounded(place.gradient)},
                     {"nextLoss", rounded(place.next_loss)},
                     {"guesses", guesses}});
    }
  }
  for (const Inspection::Layer& layer : seen.layers) {
    std::string mask;
    for (const float flag : layer.mask) mask += flag != 0 ? '1' : '0';
    Json branch_weights = Json::array();
    for (const float weight : layer.branch_weights) branch_weights.push_back(rounded(weight));
    layers.push_back({{"attention", attention_json(layer.attention, seen.ids.size())},
                      {"branchWeights", branch_weights},
                      {"mask", mask},
                      {"attentionGradient", rounded(layer.attention_gradient)},
                      {"ffnGradient", rounded(layer.ffn_gradient)}});
  }
  return {{"tokens", tokens}, {"depths", depths}, {"layers", layers}};
}

}  // namespace

std::string inspection_page(const Inspection& seen) {
  const nn::GptConfig& config = seen.config;
  const std::string summary = fmt::format(
      "{} layers of width {}, with {} heads and the feedforward layer {}. It read {} tokens, with a mean loss of "
      "{:.3f}.",
      config.layers, config.dim, config.heads, nn::Variant(config.ffn).name(), seen.ids.size(), seen.loss());
  const std::string body = filled(
      embedded::inspect_html(),
      {{"summary", escaped(summary)}, {"curves", seen.curves}, {"data", json_in_script(inspection_json(seen))}});
  return whole_page("Inside " + data::valid_utf8(seen.name), body, embedded::inspect_css(), embedded::inspect_js());
}

}  // namespace gradus::apps
