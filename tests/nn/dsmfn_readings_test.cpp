// DSMFN's real masks, full-width branches and routing. tests/peer/parity.py compares them with PyTorch.

#include "gradus/check/composed_loss.hpp"
#include "gradus/nn/activations.hpp"
#include "support/dsmfn.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("every mixture of the options equals the composed layer, learning, frozen and tapped") {
  const auto ids = random_ids({2, 7}), targets = random_ids({2, 7}, 1);
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    Rng rng{seed};
    const auto one_of = [&](const std::vector<std::string>& choices) {
      return choices[rng.below(std::ssize(choices))];
    };
    const Index branches = Index{1} << rng.below(4);
    std::string ffn = fmt::format("dsmfn:branches={}:active={}", branches, rng.below(branches + 1));
    ffn += ":mask=" + one_of({"learned", "random", "none", "soft", "real", "real:l1=1"});
    ffn += ":combine=" + one_of({"concat", "sum"});
    ffn += ":width=" + one_of({"shared", "full"});
    ffn += ":router=" + one_of({"mlp", "linear", "both", "both:router_stats=residual"});
    INFO(ffn);
    const nn::Gpt<double> model(tiny_gpt(ffn), rng);
    randomise(model);
    if (ffn.find("l1") != std::string::npos) {
      const auto scores = model.parameter("layers.0.mlp.mask_scores").detach();
      scores.copy_(relu(scores));
    }
    for (const Index step : {3, 8}) {
      model.on_step({step, 10});
      const auto composed = check::composed_loss(model, ids, targets);
      composed.backward();
      const auto expected = take_gradients(model);
      const auto check_fused = [&] {
        const auto loss = model.loss(ids, targets);
        CHECK_CLOSE(loss, composed, 1e-12);
        loss.backward();
        for (const auto& [name, gradient] : take_gradients(model))  // Some are 0 but for rounding.
          CHECK_LE(detail::relative_error(gradient, expected.at(name), 1e-3), 1e-10);
      };
      check_fused();
      nn::Activations<double>().capture("*.mlp.units").run(check_fused);
    }
  }
}

TEST_CASE("a real mask that stays at 2 is SwiGLU with its gate doubled") {
  nn::SwiGlu<double> swiglu({.dim = 6, .hidden = 20, .init_deviation = 0.3}, nn::Variant("swiglu"), Rng{1});
  CHECK_CLOSE(make_dsmfn("mask=soft")(token_vectors()), swiglu(token_vectors()), 1e-14);
  swiglu.parameter("gate_proj.weight").detach() *= 2;
  CHECK_CLOSE(make_dsmfn("mask=real:mask_start=2")(token_vectors()), swiglu(token_vectors()), 1e-14);
}

TEST_CASE("full-width branches, summed, have (2N + 1) / 3 times SwiGLU's parameters") {
  CHECK(make_dsmfn("width=full:combine=sum:branches=7:mask=none:router=uniform").parameter_count() == 15 * 6 * 20);
}

TEST_CASE("with every branch active, the layer is the dense one") {
  for (const std::string combine : {"combine=concat", "combine=sum"}) {
    auto dense = make_dsmfn(combine), routed = make_dsmfn(combine + ":active=4");
    randomise(dense);
    randomise(routed);
    CHECK_CLOSE(routed(token_vectors()), dense(token_vectors()), 1e-13);
  }
}

TEST_CASE("a token never reads the branches that it did not choose") {
  auto layer = make_dsmfn("mask=soft:width=full:active=1:router=linear");
  const NoGrad no_grad;
  const auto x = token_vectors()[0][0];
  const Values before = values(layer(x));
  const Index chosen = argmax(layer.branch_weights(x)).item();
  for (Index branch = 0; branch < 4; ++branch) {
    if (branch == chosen) continue;
    for (const char* name : {"gate_proj.weight", "up_proj.weight"})
      layer.parameter(name).slice(0, 20 * branch, 20 * branch + 20).fill_(kNan);
    layer.parameter("down_proj.weight").slice(1, 20 * branch, 20 * branch + 20).fill_(kNan);
  }
  CHECK_SAME(layer(x), before);
  layer.parameter("mask_scores").fill_(-kInf);  // Inference keeps the scaled weights, and must notice.
  CHECK_VALUES(layer(x), 0, 0, 0, 0, 0, 0);
}

TEST_CASE("the balancing term is its weight for an even router, and N times that for a collapsed one") {
  auto layer = make_dsmfn("active=1:balance=0.5");
  layer.parameter("router_out.weight").detach().fill_(0);
  layer(token_vectors());
  CHECK_CLOSE(layer.take_auxiliary_loss(), 0.5, 1e-14);
  layer.parameter("router_out.bias").detach()[2].fill_(1000);
  layer(token_vectors());
  CHECK_CLOSE(layer.take_auxiliary_loss(), 2.0, 1e-14);
  layer.eval();
  layer(token_vectors());
  CHECK_FALSE(layer.take_auxiliary_loss().defined());
}

TEST_CASE("the balancing term spreads the tokens of a collapsed router") {
  auto layer = make_dsmfn("active=1:router=both");
  layer.parameter("router_out.bias").detach()[0].fill_(3);
  optim::AdamW optimizer(layer.parameters(), {.lr = 0.02});
  const auto busiest_share = [&] {
    Rng rng{1000};
    const auto chosen = argmax(layer.branch_weights(randn<double>({2000, 6}, rng)), -1);
    return max(mean(cast<double>(chosen.unsqueeze(1) == arange<Index>(4)), 0)).item();
  };
  CHECK(busiest_share() == 1);
  for (std::uint64_t step = 0; step < 300; ++step) {
    optimizer.zero_grad();
    layer(token_vectors(step));
    layer.take_auxiliary_loss().backward();
    optimizer.step();
  }
  CHECK(busiest_share() < 0.5);
}

TEST_CASE("an L1 step moves values toward 0 by the rate times λ, and a skipped step does not") {
  const auto x = tensor({1.0, -1.0, 0.1, -0.1}).requires_grad();
  nn::Parameter<float> parameter("x", x);
  parameter.l1 = full({}, 2);
  optim::Optimizer<float> optimizer;
  optimizer.add_group({parameter}, optim::SgdOptions{.lr = 0.25});
  optimizer.set_lr_factor(0.5);
  x.backward(zeros_like(x));
  optimizer.step(full({}, kNan));
  CHECK_SAME(x, tensor({1.0, -1.0, 0.1, -0.1}));
  optimizer.step();
  CHECK_VALUES(x, 0.75, -0.75, 0, 0);
}

TEST_CASE("the L1 penalty zeros planted useless units, which are then compacted away") {
  const auto useful = tensor<double>({4, 5}, {0, 1, 1, 1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 1});
  auto teacher = make_dsmfn("mask=real"), student = make_dsmfn("mask=real:l1=12:score_lr=0.02:ramp_end=0.9");
  teacher.parameter("mask_scores").detach().copy_(useful);
  optim::AdamW optimizer(student.parameters(), {.lr = 0});
  Rng rng{5};
  for (Index step = 0; step < 600; ++step) {
    student.on_step({step, 600});
    const auto x = randn<double>({128, 6}, rng);
    optimizer.zero_grad();
    mse_loss(student(x), teacher(x).detach()).backward();
    optimizer.step();
  }
  CHECK(student.is_frozen());
  CHECK_SAME(student.mask(), useful);

  const Values before = values(student(token_vectors()));
  student.parameter("up_proj.weight").detach()[0].fill_(kNan);
  CHECK_SAME(student(token_vectors()), before);
}

TEST_CASE("a config lists the later options only where they are set") {
  CHECK(nn::resolve({.ffn = "dsmfn:active=0"}).ffn.ends_with(":router_gain=8"));
  CHECK(nn::resolve({.ffn = "dsmfn:active=2"}).ffn.ends_with(":router_gain=8:active=2"));
  CHECK_FAILS(nn::resolve({.ffn = "dsmfn:top=2"}), ":active=0");
}

TEST_CASE("the default mask is soft, and an option of pruning implies a learned one") {
  const auto mask_of = [](const char* ffn) { return nn::Variant(nn::resolve({.ffn = ffn}).ffn).text("mask"); };
  CHECK(nn::resolve({}).ffn == nn::resolve({.ffn = "dsmfn:branches=4"}).ffn);
  CHECK(mask_of("dsmfn") == "soft");
  CHECK(mask_of("dsmfn:density=0.75") == "learned");
  CHECK(mask_of("dsmfn:ramp_end=0.5") == "learned");
  CHECK(mask_of("dsmfn:density=0.5:mask=random") == "random");
}

TEST_CASE("padding counts for nothing in the balancing term") {
  const nn::Gpt<double> model(tiny_gpt(kTop1Dsmfn), Rng{1});
  randomise(model);
  const auto ids = random_ids({1, 9});
  const auto is_real = arange<Index>(9).unsqueeze(0) < 5;
  const auto targets = where(is_real, random_ids({1, 9}, 1), full<Index>({}, CrossEntropyOptions{}.ignore_index));
  const auto alone = model.loss(ids.slice(1, 0, 5), targets.slice(1, 0, 5));
  for (const bool recomputes : {false, true}) {
    model.set_recompute(recomputes);
    CHECK_CLOSE(model.loss({.ids = ids, .attention_mask = is_real}, targets), alone, 1e-12);
    CHECK_CLOSE(model.loss({.ids = ids, .document_ids = cast<Index>(is_real) - 1}, targets), alone, 1e-12);
  }
}

TEST_CASE("an option that would have no effect is refused") {
  CHECK_FAILS(make_dsmfn("mask=soft:l1=1"), "l1 needs mask=real");
  CHECK_FAILS(make_dsmfn("mask_start=2"), "mask_start needs mask=real");
  CHECK_FAILS(make_dsmfn("mask=soft:density=0.5"), "density needs a learned or random mask");
  CHECK_FAILS(make_dsmfn("mask=real:ramp_end=0.5"), "ramp_end needs a mask that thins");
  CHECK_FAILS(make_dsmfn("router=linear:router_gain=4"), "router_gain needs router=mlp");
  CHECK_FAILS(make_dsmfn("router=uniform:active=1"), "active needs a router");
  CHECK_FAILS(make_dsmfn("balance=1"), "balance needs active");
  CHECK_FAILS(make_dsmfn("active=5"), "active must be a whole number in [0, 4]");
}

}  // namespace
}  // namespace gradus::testing
