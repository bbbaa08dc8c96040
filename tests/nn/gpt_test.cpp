#include "support/models.hpp"

namespace gradus::testing {
namespace {

std::vector<nn::GptConfig> layouts() {
  return {tiny_gpt("gelu", "gpt2"), tiny_gpt("relu2"),
          tiny_gpt("swiglu"),       tiny_gpt("dsmfn"),
          tiny_gpt(kLearnedDsmfn),  tiny_gpt("dsmfn:combine=sum:mask=random:router_stats=residual", "gpt2"),
          tiny_gpt(kSoftDsmfn),     tiny_gpt(kTop1Dsmfn),
          tiny_gpt(kTop2Dsmfn)};
}

TEST_CASE("every parameter's gradient matches a finite difference of the loss") {
  const auto ids = random_ids({2, 5}, 1), targets = random_ids({2, 5}, 2);
  for (const auto& config : layouts()) {
    const nn::Gpt<double> model(config, Rng{1});
    randomise(model);
    model.loss(ids, targets).backward();
    const NoGrad no_grad;
    Rng rng{2};
    for (const auto& parameter : model.parameters()) {
      if (parameter.name.ends_with("mask_scores") && config.ffn == kLearnedDsmfn) continue;  // A surrogate
      if (parameter.name.ends_with("k_proj.bias")) continue;  // It moves all of a query's scores alike.
      INFO(config.ffn, " ", parameter.name);
      const auto start = parameter.value.clone(), direction = randn<double>(start.shape(), rng);
      const auto loss_at = [&](double distance) {
        parameter.value.copy_(start + direction * distance);
        return model.loss(ids, targets).item();
      };
      const double derivative = (loss_at(1e-5) - loss_at(-1e-5)) / 2e-5;
      parameter.value.copy_(start);
      CHECK(derivative != 0);
      CHECK_CLOSE(sum(parameter.value.grad() * direction), derivative, 1e-5);
    }
  }
}

TEST_CASE_TEMPLATE("changing a later token never changes an earlier logit", T, float, bf16) {
  for (const auto& config : layouts()) {
    const nn::Gpt<T> model(config, Rng{1});
    randomise(model);
    const auto ids = random_ids({2, 9}), changed = ids.clone();
    ids.select(1, 6).fill_(0);
    changed.select(1, 6).fill_(1);
    // A routed branch's product may add in another order when it has another number of tokens.
    const double rounding = config.ffn.find("active=") == std::string::npos ? 0 : kTolerance<T>;
    CHECK_CLOSE(model(changed).slice(1, 0, 6), model(ids).slice(1, 0, 6), rounding);
    CHECK(values(model(changed).select(1, 8)) != values(model(ids).select(1, 8)));
  }
}

TEST_CASE_TEMPLATE("a KV cache gives the logits of the full pass", T, float, bf16) {
  for (const auto& config : layouts()) {
    const nn::Gpt<T> model(config, Rng{1});
    const nn::Inference inference(model);
    const auto ids = random_ids({2, 12});
    nn::KvCache<T> cache;
    std::vector<Tensor<T>> pieces;
    for (const auto& piece : split(ids, {3, 1, 1, 6, 1}, 1)) pieces.push_back(model(piece, &cache));
    CHECK_CLOSE(cat(pieces, 1), model(ids), kTolerance<T>);
    CHECK_FAILS(model(ids.slice(1, 0, 1), &cache), "must fit the context of 12; got 13");
  }
}

TEST_CASE("greedy generation takes the full pass's likeliest tokens, and goes on past the context") {
  auto config = tiny_gpt();
  config.tie_embeddings = false;
  const nn::Gpt<float> model(config, Rng{1});
  std::vector<Index> tokens{1, 2, 3};
  nn::Generator<float> generator(model, tokens, {.temperature = 0});
  while (tokens.size() < 18) {
    const auto seen = std::span<const Index>(tokens).subspan(tokens.size() > 12 ? 7 : 0);
    const Index expected = argmax(model(Tensor<Index>::from({1, std::ssize(seen)}, seen))[0][-1]).item();
    CHECK(tokens.emplace_back(generator.next()) == expected);
  }
}

TEST_CASE("the padding of a vocabulary takes no probability and no gradient") {
  auto config = tiny_gpt();
  const nn::Gpt<float> plain(config, Rng{1});
  config.padded_vocab = 32;
  const nn::Gpt<float> padded(config, Rng{1});
  const auto table = padded.parameter("embed_tokens.weight");
  table.detach().slice(0, 19, 32).fill_(50);
  const auto ids = random_ids({2, 5}, 1), targets = random_ids({2, 5}, 2);
  CHECK_SAME(padded(ids), plain(ids));
  CHECK_CLOSE(padded.loss(ids, targets), cross_entropy(plain(ids), targets), kTolerance<float>);
  padded.loss(ids, targets).backward();
  CHECK_VALUES(norm(table.grad().slice(0, 19, 32)), 0);
  CHECK_FAILS(padded(full<Index>({1, 1}, 19)), "must be in [0, 19); got 19");
  CHECK_FAILS(padded.loss(ids, full<Index>({2, 5}, 19)), "must be in [0, 19); got 19");
}

TEST_CASE("tied embeddings get the sum of both gradients") {
  auto config = tiny_gpt();
  const nn::Gpt<float> tied(config, Rng{1});
  config.tie_embeddings = false;
  const nn::Gpt<float> apart(config, Rng{1});
  const auto input = apart.parameter("embed_tokens.weight"), output = apart.parameter("lm_head.weight");
  output.detach().copy_(input.detach());
  for (const auto* model : {&tied, &apart}) model->loss(random_ids({2, 5}, 1), random_ids({2, 5}, 2)).backward();
  CHECK_CLOSE(tied.parameter("embed_tokens.weight").grad(), input.grad() + output.grad(), kTolerance<float>);
  CHECK(apart.parameter_count() - tied.parameter_count() == 19 * 24);
}

TEST_CASE("accumulating over parts of a batch gives the whole batch's gradient, with dropout") {
  auto config = tiny_gpt();
  config.dropout = 0.2;
  const nn::Gpt<float> whole(config, Rng{1}), parts(config, Rng{1});
  const auto ids = random_ids({8, 5}, 1), targets = random_ids({8, 5}, 2);
  whole.loss(ids, targets).backward();
  for (Index row = 0; row < 8; row += 2)
    (parts.loss(ids.slice(0, row, row + 2), targets.slice(0, row, row + 2)) / 4).backward();
  check_gradients(take_gradients(parts), take_gradients(whole), kTolerance<float>);
}

TEST_CASE("models that differ in the feedforward layer share their other initial weights") {
  const nn::Gpt<float> a(tiny_gpt("gelu"), Rng{1}), b(tiny_gpt("dsmfn"), Rng{1});
  CHECK_SAME(a.parameter("layers.1.self_attn.o_proj.weight"), b.parameter("layers.1.self_attn.o_proj.weight"));
  CHECK(values(a.parameter("layers.0.mlp.up_proj.weight")) != values(a.parameter("layers.1.mlp.up_proj.weight")));
}

TEST_CASE("a config that cannot work says why") {
  CHECK_FAILS(nn::resolve({.arch = "bert"}), "arch must be llama or gpt2; got 'bert'");
  CHECK_FAILS(nn::resolve({.dim = 30, .heads = 4}), "dim must be a multiple of heads; got 30 and 4");
  CHECK_FAILS(nn::resolve({.dim = 12, .heads = 4}), "must be even");
  CHECK_FAILS(nn::resolve({.layers = 0}), "layers must be in [1, 4096]; got 0");
  CHECK_FAILS(nn::resolve({.ffn = "moe"}), "no ffn variant called 'moe'; the registered ones are dsmfn, gelu");
  CHECK_FAILS(nn::resolve({.ffn = "dsmfn:twigs=2"}), "has no option 'twigs'");
  CHECK_FAILS(nn::resolve({.ffn = "dsmfn:density=2"}), "density must be a number in [0, 1]; got '2'");
  CHECK_FAILS(nn::Gpt<float>(tiny_gpt("dsmfn:branches=5"), Rng{}), "multiple of branches; got 32 and 5");
}

}  // namespace
}  // namespace gradus::testing
