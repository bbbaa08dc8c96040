#include <numbers>

#include "exercises/13_training/task.hpp"

namespace gradus::course {

namespace {

Floats loss_on_rows(const Model& model, const Ids& rows) {
  const Index time = rows.size(1) - 1;
  return cross_entropy(forward(model, rows.slice(1, 0, time)).flatten(0, 1), rows.slice(1, 1, time + 1).flatten());
}

Ids rows_from(const Tokens& tokens, const std::vector<Index>& starts, Index time) {
  Tokens rows;
  for (const Index start : starts)
    rows.insert(rows.end(), tokens.begin() + start, tokens.begin() + start + time + 1);
  return Ids::from({std::ssize(starts), time + 1}, rows);
}

}  // namespace

Split hold_out(const Tokens& tokens, Index count) {
  return {Tokens(tokens.begin(), tokens.end() - count), Tokens(tokens.end() - count, tokens.end())};
}

Ids draw_batch(const Tokens& tokens, Index batch, Index time, Rng& rng) {
  std::vector<Index> starts(batch);
  for (Index& start : starts) start = rng.below(std::ssize(tokens) - time);
  return rows_from(tokens, starts, time);
}

double rate_at(Index step, const Plan& plan) {
  if (step < plan.warmup) return plan.peak_lr * static_cast<double>(step + 1) / static_cast<double>(plan.warmup);
  const double share = static_cast<double>(step - plan.warmup) / static_cast<double>(plan.steps - plan.warmup);
  return plan.peak_lr * (1 + std::cos(std::numbers::pi * share)) / 2;
}

void clip_gradients(const std::vector<Trained>& weights, double limit) {
  double squares = 0;
  for (const Trained& trained : weights) squares += sum(square(trained.weight.grad())).item();
  const double factor = std::min(limit / std::sqrt(squares), 1.0);
  for (const Trained& trained : weights) trained.weight.set_grad(trained.weight.grad() * factor);
}

double mean_loss(const Model& model, const Tokens& tokens, Index time) {
  const NoGrad no_grad;
  std::vector<Index> starts;
  for (Index start = 0; start + time < std::ssize(tokens); start += time) starts.push_back(start);
  return loss_on_rows(model, rows_from(tokens, starts, time)).item();
}

std::vector<double> stream_sizes(const Model& model, const Ids& ids) {
  auto x = embedding<float>(ids, model.embedding);
  std::vector<double> sizes{std::sqrt(mean(square(x)).item())};
  for (const Block& block : model.blocks) {
    x = x + self_attention(rms_norm(x, block.attention_gain), block.attention);
    x = x + feed_forward(rms_norm(x, block.ffn_gain), block);
    sizes.push_back(std::sqrt(mean(square(x)).item()));
  }
  return sizes;
}

std::vector<Progress> train_model(const Model& model, std::vector<Trained>& weights, const Split& text,
                                  const Plan& plan, Rng& rng) {
  std::vector<Progress> history;
  for (Index step = 0; step < plan.steps; ++step) {
    loss_on_rows(model, draw_batch(text.train, plan.batch, plan.time, rng)).backward();
    const NoGrad no_grad;
    clip_gradients(weights, plan.clip);
    for (auto& [weight, is_hidden_matrix, moments] : weights) {
      (is_hidden_matrix ? muon_step : adamw_step)(weight, weight.grad(), moments, rate_at(step, plan));
      weight.zero_grad();
    }
    if ((step + 1) % plan.validate_every == 0)
      history.push_back(
          {step + 1, mean_loss(model, text.train, plan.time), mean_loss(model, text.validation, plan.time)});
  }
  return history;
}

}  // namespace gradus::course
