#include "support/models.hpp"
#include "support/penalised.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("recomputing the blocks changes no gradient and no later dropout mask") {
  nn::register_variant<Penalised>("penalised");
  for (const char* ffn : {"gelu", "dsmfn", kLearnedDsmfn, kTop1Dsmfn, "penalised"}) {
    for (const bool freezes_embedding : {false, true}) {
      CAPTURE(std::string(ffn));
      nn::GptConfig config = tiny_gpt(ffn);
      config.dropout = 0.2;
      nn::Gpt<float> plain(config, Rng{1}), lean(config, Rng{1});
      lean.set_recompute(true);
      for (const auto* model : {&plain, &lean}) {
        randomise(*model);
        model->parameter("embed_tokens.weight").requires_grad(!freezes_embedding);
        for (std::uint64_t pass = 0; pass < 2; ++pass)
          (model->loss(random_ids({2, 9}, pass), random_ids({2, 9}, 5)) * 0.7).backward();
      }
      check_gradients(take_gradients(plain), take_gradients(lean), kTolerance<float>);
      CHECK_SAME(all_values(lean.state()), all_values(plain.state()));
    }
  }
}

/// Its hook is not linear, so two parts of a gradient would not add up to the whole.
class Hooked final : public nn::Ffn<float> {
 public:
  Hooked(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init), linear_(config.dim, config.dim, init / "linear") {
    add(linear_);
  }
  Tensor<float> forward(const Tensor<float>& x, const Tensor<float>& /*stream*/) override {
    auto y = linear_(x);
    y.register_hook([](const Tensor<float>& gradient) { return tanh(gradient * 100); });
    penalty_ = mean(square(y));
    return y;
  }
  Tensor<float> take_auxiliary_loss() override { return std::exchange(penalty_, {}); }

 private:
  nn::Linear<float> linear_;
  Tensor<float> penalty_;
};

TEST_CASE("a hook in a recomputed block with an auxiliary loss sees the whole gradient") {
  nn::register_variant<Hooked>("hooked");
  nn::Gpt<float> model(tiny_gpt("hooked"), Rng{1});
  model.loss(random_ids({2, 9}), random_ids({2, 9}, 5)).backward();
  const auto expected = take_gradients(model);
  model.set_recompute(true);
  model.loss(random_ids({2, 9}), random_ids({2, 9}, 5)).backward();
  check_gradients(take_gradients(model), expected, kTolerance<float>);
}

TEST_CASE("a bf16 model refuses to recompute with weights that have changed") {
  nn::Gpt<bf16> model(tiny_gpt("swiglu"), Rng{1});
  model.set_recompute(true);
  const auto loss = model.loss(random_ids({2, 9}), random_ids({2, 9}));
  model.parameter("layers.1.mlp.down_proj.weight").detach() *= 1.00001;  // Too little to change the bf16 copy
  CHECK_FAILS(loss.backward(), "[recompute] a tensor of shape [24, 32] that the function uses was changed");
}

TEST_CASE("recomputing keeps a small part of the activations") {
  nn::Gpt<float> model({.vocab = 19, .context = 64, .layers = 8, .dim = 32}, Rng{1});
  const auto kept_bytes = [&](bool recomputes) {
    model.set_recompute(recomputes);
    const Index before = Cpu::allocator().stats().in_use;
    const auto loss = model.loss(random_ids({8, 64}), random_ids({8, 64}));
    return Cpu::allocator().stats().in_use - before;
  };
  CHECK(8 * kept_bytes(true) < kept_bytes(false));
}

TEST_CASE("any function can be recomputed") {
  const auto w = tensor({3}).requires_grad(), x = tensor({1, 2}).requires_grad();
  int calls = 0;
  sum(recompute([&](const Tensor<float>& input) { return ++calls, square(input) * w; }, x)).backward();
  CHECK(calls == 2);
  CHECK_VALUES(x.grad(), 6, 12);
  CHECK_VALUES(w.grad(), 5);
}

}  // namespace
}  // namespace gradus::testing
