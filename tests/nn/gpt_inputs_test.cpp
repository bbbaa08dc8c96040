#include "support/models.hpp"

namespace gradus::testing {
namespace {

class WithoutRope final : public nn::SelfAttention<float> {
 public:
  WithoutRope(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : SelfAttention(config, variant, init), layer(variant.layer()) {
    uses_rope = false;
  }
  const Index layer;
};

class IgnoresMasks final : public nn::Attention<float> {
 public:
  IgnoresMasks(const nn::GptConfig& /*config*/, const nn::Variant& /*variant*/, const nn::Init& init)
      : Attention(init) {}
  Tensor<float> forward(const Tensor<float>& x, const nn::Positions<float>& /*positions*/) override { return x; }
};

TEST_CASE("packed documents give what each gives alone") {
  for (const auto& config :
       {tiny_gpt("swiglu"), tiny_gpt("gelu", "gpt2"), with_modern_switches(tiny_gpt("relu2"))}) {
    nn::Gpt<float> model(config, Rng{1});
    if (config.key_offset) randomise(model);
    const auto ids = tensor<Index>({2, 6}, {1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 9, 0}), targets = random_ids({2, 6});
    const auto documents = tensor<Index>({2, 6}, {7, 7, 3, 3, 3, 3, 0, 0, 0, 0, 0, 1});
    const auto alone = [&](Index row, Index start, Index stop) {
      return model(ids[row].slice(0, start, stop).unsqueeze(0))[0];
    };
    const auto expected = cat({alone(0, 0, 2), alone(0, 2, 6), alone(1, 0, 5), alone(1, 5, 6)});
    CHECK_CLOSE(model({.ids = ids, .document_ids = documents}), expected, kTolerance<float>);

    const auto loss = cross_entropy(expected, targets.flatten());
    loss.backward();
    const auto gradients = take_gradients(model);
    model.set_document_separator(0);
    model.set_recompute(true);
    CHECK_CLOSE(model.loss(ids, targets), loss, kTolerance<float>);
    model.loss(ids, targets).backward();
    auto actual = take_gradients(model);
    std::erase_if(actual, [](const auto& entry) { return entry.first.ends_with("k_proj.bias"); });  // It is 0.
    check_gradients(actual, gradients, 10 * kTolerance<float>);
  }
}

TEST_CASE("a model that looks back continues a cache, and a copy of one, as it reads the whole") {
  const nn::Gpt<float> model(with_modern_switches(tiny_gpt("relu2")), Rng{1});
  randomise(model);
  const nn::Inference inference(model);
  const auto ids = random_ids({2, 7}), other = random_ids({2, 2}, 1);
  nn::KvCache<float> cache;
  const auto start = model(ids.slice(1, 0, 3), &cache);
  nn::KvCache<float> fork = cache;
  const auto next = model(ids.slice(1, 3, 4), &cache), rest = model(ids.slice(1, 4, 7), &cache);
  CHECK_CLOSE(cat({start, next, rest}, 1), model(ids), kTolerance<float>);
  CHECK_CLOSE(model(other, &fork), model(cat({ids.slice(1, 0, 3), other}, 1)).slice(1, 3, 5), kTolerance<float>);
  CHECK_FAILS(model(ids.slice(0, 0, 1).slice(1, 0, 1), &cache), "the batch must stay the same");
  CHECK_FAILS(model({.embeddings = model.embed(ids)}), "need ids");
}

TEST_CASE("an attention variant that cannot honour a switch is refused") {
  nn::register_variant<IgnoresMasks>("has_no_switches");
  nn::GptConfig config = with_modern_switches(tiny_gpt());
  config.attention = "has_no_switches";
  CHECK_FAILS(nn::Gpt<float>(config, Rng{1}), "derives from SelfAttention");
}

TEST_CASE("padding on the left changes nothing, with a cache too") {
  for (const auto& config :
       {tiny_gpt("swiglu"), tiny_gpt("gelu", "gpt2"), with_modern_switches(tiny_gpt("relu2"))}) {
    const nn::Gpt<float> model(config, Rng{1});
    if (config.key_offset) randomise(model);
    const nn::Inference inference(model);
    const auto ids = random_ids({2, 6});
    const auto is_real = arange(6) >= tensor<Index>({2, 1}, {0, 2});
    const auto positions = clamp_min(cumsum(cast<Index>(is_real), 1) - 1, 0);
    const auto padded = model({.ids = ids, .position_ids = positions, .attention_mask = is_real});
    CHECK_CLOSE(padded[0], model(ids)[0], kTolerance<float>);
    CHECK_CLOSE(padded[1].slice(0, 2, 6), model(ids.slice(1, 2, 6))[1], kTolerance<float>);

    nn::KvCache<float> cache;
    const auto part = [&](Index start, Index stop) {
      return model({.ids = ids.slice(1, start, stop),
                    .position_ids = positions.slice(1, start, stop),
                    .attention_mask = is_real.slice(1, 0, stop)},
                   &cache);
    };
    part(0, 5);
    CHECK_CLOSE(part(5, 6), padded.slice(1, 5, 6), kTolerance<float>);
  }
}

TEST_CASE("embeddings stand in for ids, and get a gradient") {
  const nn::Gpt<float> model(tiny_gpt("swiglu"), Rng{1});
  const auto ids = random_ids({2, 4});
  const auto embeddings = model.embed(ids).detach().requires_grad();
  CHECK_SAME(model({.embeddings = embeddings}), model(ids));
  CHECK(norm(grad(model.loss({.embeddings = embeddings}, ids), embeddings)[0]).item() > 0);
  CHECK_FAILS(model({.ids = ids, .embeddings = embeddings}), "either ids or embeddings");
  CHECK_FAILS(model({.ids = ids, .position_ids = arange(9, 13)}), "[position_ids]");
  CHECK_FAILS(model({.ids = ids, .attention_mask = ones<bool>({2, 3})}), "attention_mask must be [2, 4]");
}

TEST_CASE("a variant knows its layer, may drop RoPE, and may not ignore a mask") {
  nn::register_variant<WithoutRope>("without_rope");
  nn::register_variant<IgnoresMasks>("ignores_masks");
  auto config = tiny_gpt("swiglu");
  config.attention = "without_rope";
  const nn::Gpt<float> model(config, Rng{1});
  CHECK(dynamic_cast<const WithoutRope&>(*model.blocks()[1].attention.layer).layer == 1);
  const auto ids = random_ids({1, 4});
  CHECK_SAME(model({.ids = ids, .position_ids = tensor<Index>({9, 2, 2, 5})}), model(ids));

  config.attention = "ignores_masks";
  const nn::Gpt<float> careless(config, Rng{1});
  CHECK_FAILS(careless({.ids = ids, .document_ids = ids}), "layers.0.self_attn ignores documents");
  CHECK_FAILS(careless({.ids = ids, .attention_mask = ids > 0}), "ignores the padding mask");
}

}  // namespace
}  // namespace gradus::testing
