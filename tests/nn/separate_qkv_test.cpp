#include "gradus/io/model_folder.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

// GPT-2's files hold q, k and v as one tensor, whatever the model that loads them does.
namespace gradus::testing {
namespace {

/// The standard attention, with a tensor of its own for each projection.
class SeparateProjections final : public nn::Attention<float> {
 public:
  SeparateProjections(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Attention(init),
        heads_(config.heads),
        q_(config.dim, config.dim, init / "q_proj"),
        k_(config.dim, config.dim, init / "k_proj"),
        v_(config.dim, config.dim, init / "v_proj"),
        out_(config.dim, config.dim, init / "o_proj") {
    add(v_, q_, k_, out_);
  }

  Tensor<float> forward(const Tensor<float>& x, const nn::Positions<float>& /*positions*/) override {
    const auto heads = [&](const nn::Linear<float>& projection) {
      return projection(x).reshape({x.size(0), x.size(1), heads_, -1}).transpose(1, 2);
    };
    return out_(attention(heads(q_), heads(k_), heads(v_), {.causal = true}).transpose(1, 2).flatten(2));
  }

 private:
  Index heads_;
  nn::Linear<float> q_, k_, v_, out_;
};

TEST_CASE("GPT-2's weights load into separate projections, and not into narrower ones") {
  nn::register_variant<SeparateProjections>("separate");
  nn::GptConfig config = tiny_gpt("gelu", "gpt2");
  config.kv_heads = config.heads;
  const nn::Gpt<float> stored(config, Rng{1});
  randomise(stored);
  const TempFolder folder;
  io::save_model(stored, folder / "model");

  config.attention = "separate";
  const nn::Gpt<float> separate(config, Rng{2});
  io::load_weights(separate, folder / "model");
  for (const auto& parameter : stored.parameters()) CHECK_SAME(separate.parameter(parameter.name), parameter.value);
  CHECK_CLOSE(separate(random_ids({2, 9})), stored(random_ids({2, 9})), kTolerance<float>);

  const nn::Gpt<float> grouped(tiny_gpt("gelu", "gpt2"), Rng{2});
  CHECK_FAILS(io::load_weights(grouped, folder / "model"), "of one shape; got [24, 24] and [12, 24]");
}

}  // namespace
}  // namespace gradus::testing
