#include "inspect/inspection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/cli/program.hpp"

namespace gradus::apps {

namespace {

constexpr Index kMaxTokens = 256, kMaxAttentionWeights = 16'000'000;
constexpr std::size_t kTopK = 8;
constexpr const char* kDefaultPrompt = "The red fox met the old owl, and the red fox asked the old owl a question.";

/// Fills in the top predictions from one row of logits.
void read_logits(std::span<const float> logits, std::optional<Index> next, Inspection::TokenState& state) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + static_cast<Index>(std::min(kTopK, order.size()));
  std::partial_sort(order.begin(), last, order.end(),
                    [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });
  const float top = logits[order.front()];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  if (!std::isfinite(total)) throw Failure("the logits are not finite; the model's weights may be damaged");
  for (auto id = order.begin(); id != last; ++id)
    state.top_predictions.push_back({static_cast<Index>(*id), std::exp(logits[*id] - top) / total});
  state.next_loss = next ? std::log(total) + top - logits[static_cast<std::size_t>(*next)] : NAN;
}

}  // namespace

double sum_of_squares(std::span<const float> values) {
  double total = 0;
  for (const double value : values) total += value * value;
  return total;
}

Inspection::Inspection(std::string model_name, nn::GptConfig model_config, data::Tokenizer model_tokenizer,
                       const std::optional<std::string>& prompt)
    : name(std::move(model_name)),
      config(std::move(model_config)),
      tokenizer(std::move(model_tokenizer)),
      ids(tokenizer.encode(prompt.value_or(kDefaultPrompt))) {
  Index max_tokens = std::min(kMaxTokens, config.context);
  while (config.layers * config.heads * max_tokens * (max_tokens + 1) / 2 > kMaxAttentionWeights) --max_tokens;
  if (!prompt && std::ssize(ids) > max_tokens) ids.resize(static_cast<std::size_t>(max_tokens));
  require(ids.size() >= 2 && std::ssize(ids) <= max_tokens, "flags",
          "--prompt must have 2 to {} tokens for this model; got {}", max_tokens, ids.size());
  require(std::ranges::max(ids) < config.vocab, "flags",
          "the prompt has the token id {}, but the model has only {} ids; check --tokenizer", std::ranges::max(ids),
          config.vocab);
}

void Inspection::add_stream(const Numbers& stream, const Numbers& gradient, const Numbers& logits) {
  std::vector<TokenState>& states = depths.emplace_back(ids.size());
  for (std::size_t time = 0; time < ids.size(); ++time) {
    const auto row = [&](const Numbers& all) {
      return std::span(all).subspan(time * (all.size() / ids.size()), all.size() / ids.size());
    };
    states[time].size = std::sqrt(sum_of_squares(row(stream)));
    states[time].gradient = std::sqrt(sum_of_squares(row(gradient)));
    read_logits(row(logits), time + 1 < ids.size() ? std::optional(ids[time + 1]) : std::nullopt, states[time]);
  }
}

double Inspection::loss() const {
  double total = 0;
  for (std::size_t time = 0; time + 1 < ids.size(); ++time) total += depths.back()[time].next_loss;
  return total / static_cast<double>(ids.size() - 1);
}

}  // namespace gradus::apps
