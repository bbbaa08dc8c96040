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

std::optional<Index> one_token(const data::Tokenizer& tokenizer, const char* flag,
                               const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  const std::vector<Index> ids = tokenizer.encode(*text);
  require(ids.size() == 1, "flags", "{} must be one token; '{}' has {}. A word's token often starts with a space",
          flag, *text, ids.size());
  return ids.front();
}

/// A few texts of random tokens that come twice; none if the context is too short.
std::vector<std::vector<Index>> random_repeats(Index vocab, Index context) {
  const Index period = std::min<Index>(25, context / 2);
  std::vector<std::vector<Index>> texts(period < 2 ? 0 : 4);
  Rng rng{0};
  for (std::vector<Index>& text : texts) {
    for (Index time = 0; time < 2 * period; ++time)
      text.push_back(time < period ? rng.below(vocab) : text[static_cast<std::size_t>(time - period)]);
  }
  return texts;
}

}  // namespace

double sum_of_squares(std::span<const float> values) {
  double total = 0;
  for (const double value : values) total += value * value;
  return total;
}

Inspection::Inspection(std::string model_name, nn::GptConfig model_config, const Prompter& prompter,
                       const Question& question)
    : name(std::move(model_name)),
      config(std::move(model_config)),
      tokenizer(prompter.tokenizer.with_special_tokens(false)),
      ids(prompter.encode(question.prompt.value_or(kDefaultPrompt))),
      answer(one_token(tokenizer, "--answer", question.answer)),
      foil(one_token(tokenizer, "--foil", question.foil)),
      probes(random_repeats(std::min(config.vocab, tokenizer.size()), config.context)) {
  Index max_tokens = std::min(kMaxTokens, config.context);
  while (config.layers * config.heads * max_tokens * (max_tokens + 1) / 2 > kMaxAttentionWeights) --max_tokens;
  if (!question.prompt && std::ssize(ids) > max_tokens) ids.resize(static_cast<std::size_t>(max_tokens));
  require(ids.size() >= 2 && std::ssize(ids) <= max_tokens, "flags",
          "--prompt must have 2 to {} tokens for this model; got {}", max_tokens, ids.size());
  require(!answer || answer != foil, "flags", "--answer and --foil must be different tokens");
  Index largest = std::max({std::ranges::max(ids), answer.value_or(0), foil.value_or(0)});
  if (question.versus) {
    require(question.prompt.has_value(), "flags", "--versus needs a --prompt to differ from");
    versus = prompter.encode(*question.versus);
    require(versus.size() == ids.size(), "flags",
            "--versus must have as many tokens as --prompt, {}, so that their positions match; got {}", ids.size(),
            versus.size());
    require(versus != ids, "flags", "--versus must differ from --prompt");
    largest = std::max(largest, std::ranges::max(versus));
  }
  require(largest < config.vocab, "flags",
          "the prompt has the token id {}, but the model has only {} ids; check --tokenizer", largest,
          config.vocab);
}

void Inspection::choose_answer(const Numbers& versus_logits) {
  for (const Prediction& prediction : depths.back().back().top_predictions) {
    if (!answer && prediction.id != foil) answer = prediction.id;
  }
  if (foil || versus.empty()) return;
  Numbers others = versus_logits;
  others[static_cast<std::size_t>(*answer)] = -kInfinity<float>;
  foil = std::ranges::max_element(others) - others.begin();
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
