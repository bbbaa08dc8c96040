// DPO (Rafailov and others, 2023): teaches a model to prefer one answer to another, with no reward model. Only an
// adapter trains, so the model without it is the reference. Here the better answer is the prompt's digits in order.

#include <algorithm>
#include <gradus/gradus.hpp>
#include <gradus/io/adapter_folder.hpp>
#include <gradus/io/model_folder.hpp>

#include "inputs.hpp"

using namespace gradus;

constexpr Index kDigits = 4, kEnd = 10;

/// log p(answer | prompt) for each row, which is a prompt and then its answer.
Tensor<float> log_likelihood(const nn::Gpt<float>& model, const Tensor<Index>& rows) {
  const Index size = rows.size(1);
  const auto logits = model(rows.slice(1, 0, size - 1)).slice(1, kDigits - 1, size - 1);
  return -sum(cross_entropy(logits, rows.slice(1, kDigits, size), {.reduce = Reduce::kNone}), {1});
}

/// β·log(π / π_ref) of the chosen answer, less that of the rejected one.
Tensor<float> margin(const nn::Gpt<float>& model, const Tensor<Index>& chosen, const Tensor<Index>& rejected) {
  const double beta = 0.1;
  const auto preference = [&] { return log_likelihood(model, chosen) - log_likelihood(model, rejected); };
  const auto of_reference = [&] {
    const nn::WithoutAdapters reference(model);
    const NoGrad no_grad;
    return preference();
  }();
  return beta * (preference() - of_reference);
}

/// [steps, 2, batch, tokens]: each prompt with its digits rising, and with them falling.
Tensor<Index> preference_pairs(Index steps, Index batch, Rng& rng) {
  std::vector<Index> ids;
  for (Index pair = 0; pair < steps * batch; ++pair) {
    const std::vector<Index> prompt = topk(rand<float>({10}, rng), kDigits).indices.to_vector();
    std::vector<Index> answer = prompt;
    std::ranges::sort(answer);
    for (int side = 0; side < 2; ++side, std::ranges::reverse(answer)) {
      for (const auto& part : {prompt, answer, {kEnd}}) ids.insert(ids.end(), part.begin(), part.end());
    }
  }
  return Tensor<Index>::from({steps, batch, 2, 2 * kDigits + 1}, ids).transpose(1, 2);
}

int main(int argc, char** argv) try {
  const Index steps = 200, batch = 16;
  Rng rng{1};
  const nn::Gpt<float> model({.arch = "llama",
                              .vocab = kEnd + 1,
                              .context = 16,
                              .layers = 2,
                              .dim = 32,
                              .heads = 2,
                              .ffn = "swiglu",
                              .init_deviation = 0.1},
                             rng);
  nn::add_lora(model, {.rank = 4}, rng);
  const auto pairs = preference_pairs(steps + 16, batch, rng);
  example::save_inputs(argc, argv, model, {{"pairs", cast<float>(pairs)}});
  if (argc > 1) {
    io::save_model(model, io::Path(argv[1]) / "model");
    io::save_adapter(model, io::Path(argv[1]) / "adapter", "model");
  }

  optim::AdamW optimizer(model.parameters(), {.lr = 0.003, .weight_decay = 0});
  for (Index step = 0; step < steps; ++step) {
    const auto loss = mean(softplus(-margin(model, pairs[step][0], pairs[step][1])));  // −log σ
    loss.backward();
    for (const auto& weight : model.parameters()) {
      if (argc > 1 && step == 1 && !weight.is_frozen)
        io::save_npy(weight.value.grad(), io::Path(argv[1]) / (weight.name + ".grad.npy"));
    }
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  const auto unseen = pairs.slice(0, steps, steps + 16).transpose(0, 1).reshape({2, 16 * batch, -1});
  const float share = mean(cast<float>(margin(model, unseen[0], unseen[1]) > 0)).item();
  fmt::print("In {:.0f}% of new pairs, the chosen answer has gained more than the rejected one\n", 100 * share);
  return share > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
