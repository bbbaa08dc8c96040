#include "support/dsmfn.hpp"

namespace gradus::testing {
namespace {

/// The paper's two equations as they are written, with the mask inside the SiLU.
Tensor<double> by_the_equations(const nn::Dsmfn<double>& layer, const Tensor<double>& x,
                                const Tensor<double>& routed) {
  const auto times = [&](const Tensor<double>& input, const std::string& name) {
    return matmul(input, layer.parameter(name + ".weight").transpose());
  };
  const auto stats = stack({mean(routed, -1), sqrt(var(routed, -1, {.correction = 0}) + 1e-5)}, -1);
  const auto hidden = silu(times(stats, "router_in") + layer.parameter("router_in.bias"));
  const auto alpha = softmax(times(hidden, "router_out") + layer.parameter("router_out.bias"));
  const auto branches = silu(times(x, "gate_proj") * layer.mask().flatten()) * times(x, "up_proj");
  const auto weighted = branches.reshape({2, 9, layer.config.branches, layer.width}) * alpha.unsqueeze(-1);
  return times(
      layer.config.combine == Combine::kSum ? sum(weighted, -2) : weighted.flatten(-2) * layer.config.branches,
      "down_proj");
}

/// The output, the input's gradient and the weights' gradients.
template <Floating T>
std::map<std::string, Values> outcome(const nn::Module<T>& layer, const Tensor<T>& x, const Tensor<T>& y) {
  y.backward(token_vectors<T>(99));
  auto all = take_gradients(layer);
  all["output"] = values(y);
  all["input"] = values(x.grad());
  x.zero_grad();
  return all;
}

TEST_CASE("the fused layer equals equations 1 and 2") {
  for (const char* options : {"combine=concat", "combine=sum", "branches=1", "router_stats=residual"}) {
    INFO(std::string(options));
    auto layer = make_dsmfn(options);
    randomise(layer);
    layer.keep_top(3);
    const auto x = token_vectors(1).requires_grad(), stream = token_vectors(2);
    const auto expected =
        outcome(layer, x, by_the_equations(layer, x, layer.config.routes_on_residual ? stream : x));
    check_gradients(expected, outcome(layer, x, layer.forward(x, stream)), kTolerance<double>);
  }
}

TEST_CASE("uniform weights with no mask give SwiGLU") {
  nn::SwiGlu<double> swiglu({.dim = kDim, .hidden = kHidden, .init_deviation = 0.3}, nn::Variant("swiglu"), Rng{1});
  const auto x = token_vectors(1).requires_grad();
  for (const char* options : {"router=uniform:mask=none", "router=mlp", "branches=1"}) {
    auto layer = make_dsmfn(options);
    const auto expected = outcome(swiglu, x, swiglu(x));
    check_gradients(expected, outcome(layer, x, layer(x)), kTolerance<double>);
  }
}

TEST_CASE_TEMPLATE("the compacted layer equals the masked one", T, double, float, bf16) {
  for (const char* options : {"combine=concat", "combine=sum"}) {
    auto layer = make_dsmfn<T>(options);
    randomise(layer);
    layer.keep_top(3);
    const auto x = token_vectors<T>(1).requires_grad();
    const auto masked = outcome(layer, x, layer(x));
    layer.freeze_mask();
    const auto compact = outcome(layer, x, layer(x));
    CHECK(compact.size() == masked.size() - 1);  // All but the scores
    check_gradients(compact, masked, kTolerance<T>);

    const NoGrad no_grad;
    CHECK_SAME(layer(x), compact.at("output"));
    layer.parameter("up_proj.weight") *= 2;  // Inference keeps the gathered weights, and must notice.
    CHECK_SAME(layer(x) / 2, compact.at("output"));
  }
}

TEST_CASE("the scores' gradient is a finite difference in the relaxed mask") {
  for (const char* options : {"combine=concat", "combine=sum"}) {
    auto layer = make_dsmfn(options);
    randomise(layer);
    layer.keep_top(3);
    const auto x = token_vectors(1).requires_grad();
    const Values surrogate = outcome(layer, x, layer(x)).at("mask_scores");
    Values derivatives;
    for (Index unit = 0; unit < kHidden; ++unit) {
      const auto loss_after = [&](double change) {
        layer.mask().flatten()[unit] += change;
        return sum(layer(x) * token_vectors(99)).item();
      };
      const double above = loss_after(0.5);
      derivatives.push_back((above - loss_after(-0.5)) / 0.5);  // The output is linear in the mask.
    }
    CHECK_CLOSE(surrogate, derivatives, kTolerance<double>);
  }
}

TEST_CASE("a constant input gives finite gradients") {
  auto layer = make_dsmfn<float>("");
  randomise(layer);
  const auto x = full({2, 9, kDim}, 3).requires_grad();
  for (const auto& entry : outcome(layer, x, layer(x))) CHECK(all(isfinite(tensor(entry.second))).item());
}

TEST_CASE("each branch keeps exactly its best units, with ties to the lower index") {
  auto layer = make_dsmfn("branches=4");
  layer.parameter("mask_scores").detach().copy_(tensor({4, 5}, {0,  0, 0,  0, 0,  1, 2, 3, 4, 5,
                                                                -1, 0, -1, 9, -1, 5, 1, 5, 1, 1}));
  layer.keep_top(3);
  CHECK_VALUES(layer.mask(), 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 0);
  CHECK_VALUES(sum(make_dsmfn("mask=random:density=0.4").mask(), 1), 2, 2, 2, 2);
}

TEST_CASE("the mask is dense, thins along a cubic, and then is frozen") {
  auto layer = make_dsmfn("branches=1:density=0.2");
  const auto live_at = [&](Index step) {
    layer.on_step({step, 100});
    return sum(layer.mask()).item();
  };
  CHECK(live_at(10) == 20);
  CHECK(live_at(35) == 4 + 16 / 8);
  CHECK_FALSE(layer.is_frozen());
  CHECK(live_at(60) == 4);
  CHECK(layer.is_frozen());
  layer.on_load();
  CHECK(live_at(0) == 4);  // Fine-tuning starts its own schedule, and keeps the mask.
}

TEST_CASE("a masked unit's weights are left unharmed, whatever the momentum and decay") {
  auto layer = make_dsmfn<float>("branches=1");
  optim::Muon optimizer(layer.parameters(), {.lr = 0.1, .weight_decay = 0.5});
  const auto step = [&] {
    optimizer.zero_grad();
    sum(square(layer(token_vectors<float>(1)))).backward();
    optimizer.step();
  };
  const auto unit = [&](Index number) {
    return values(cat({layer.parameter("gate_proj.weight")[number], layer.parameter("up_proj.weight")[number],
                       layer.parameter("down_proj.weight").select(1, number)}));
  };
  step();
  layer.parameter("mask_scores").detach().fill_(0);
  layer.keep_top(kHidden - 1);
  const Values active = unit(0), masked = unit(kHidden - 1);
  step();
  CHECK(unit(0) != active);
  CHECK_SAME(unit(kHidden - 1), masked);
}

TEST_CASE("the learned mask drops planted useless units") {
  // The teacher is the student without the planted units, which can then only add error.
  const auto useful = tensor({4, 5}, {0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 1});
  auto teacher = make_dsmfn<float>("density=0.8"), student = make_dsmfn<float>("density=0.8");
  teacher.mask().copy_(useful);
  teacher.freeze_mask();
  optim::AdamW optimizer(student.parameters(), {.lr = 0});  // The scores have their own rate.
  Rng rng{5};
  for (Index step = 0; step < 100; ++step) {
    student.on_step({step, 100});
    const auto x = randn({128, kDim}, rng);
    optimizer.zero_grad();
    mse_loss(student(x), teacher(x).detach()).backward();
    optimizer.step();
  }
  CHECK_SAME(student.mask(), useful);
}

}  // namespace
}  // namespace gradus::testing
