#include "gradus/check/check.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

bool mentions(const std::string& text, std::string_view part) {
  if (text.find(part) == std::string::npos) MESSAGE(text);
  return text.find(part) != std::string::npos;
}

TEST_CASE("compare gives the relative error and the cosine") {
  const auto x = tensor<double>({1, 1}).requires_grad();
  const auto with_gradient = [&](const Values& gradient) {
    return check::Subject([=] { return sum(x * tensor<double>(gradient)); }, {x});
  };
  const check::Check result = check::compare(with_gradient({4, 3}), with_gradient({3, 4}), 0.1).checks[0];
  CHECK_CLOSE(result.error, std::sqrt(2.0) / 5, 1e-12);
  CHECK_CLOSE(result.cosine, 24.0 / 25, 1e-12);
  CHECK(result.status == check::Status::kFailed);
  CHECK(check::compare(with_gradient({4, 3}), with_gradient({3, 4}), 0.3).passed());
  CHECK(check::compare(with_gradient({0, 0}), with_gradient({0, 0}), 0.3).summary() == "1 untested");
  CHECK(check::compare(with_gradient({kNan, 0}), with_gradient({3, 4}), 0.3).summary() == "1 failed");
  CHECK_FAILS(check::compare(with_gradient({1, 1}), {[&] { return -x; }, {x, x}}, 0.1), "the same tensors");
}

TEST_CASE("a GPT's gradients agree with its composed form's and with float's") {
  const auto ids = random_ids({2, 7}), targets = random_ids({2, 7}, 1);
  for (const char* ffn : {"dsmfn", kLearnedDsmfn, "dsmfn:mask=learned:combine=sum",
                          "dsmfn:mask=random:router=uniform", "swiglu", "gelu", "relu2"}) {
    for (const char* arch : {"llama", "gpt2"}) {
      const nn::Gpt<double> model(tiny_gpt(ffn, arch), Rng{1});
      const nn::Gpt<float> single(model.config(), nn::Init::blank());
      randomise(model);
      model.on_step({59, 100});
      check::copy_state(single, model);
      const check::Subject fused([&] { return model.loss(ids, targets); }, model);
      INFO(fmt::format("{} in {}", ffn, arch));
      CHECK(check::compare({[&] { return check::composed_loss(model, ids, targets); }, model}, fused, 1e-10)
                .passed());
      const check::Subject rounded([&] { return single.loss(ids, targets); }, single);
      CHECK(check::compare(rounded, fused, check::kModelTolerance<float>).passed());
      CHECK_FALSE(check::compare(rounded, fused, 1e-10).passed());
    }
  }
}

TEST_CASE("diagnose finds norms, dead units, and parameters without a gradient") {
  const auto w = tensor({2, 2}, {3, 0, 0, -4}).requires_grad(), spare = tensor({1}).requires_grad();
  const auto diagnosis = check::diagnose({[&] {
                                            return sum(relu(linear(tensor({6, 8}), w)));
                                          },
                                          nn::Parameters<float>{{"up.weight", w}, {"spare", spare}}});
  const check::LayerHealth& layer = diagnosis.layers.at(0);  // Its gradient is [[6, 8], [0, 0]].
  CHECK(layer.name == "up");
  CHECK_VALUES((Values{layer.gradient_norm, layer.weight_norm, layer.ratio()}), 10, 5, 2);
  CHECK((layer.units == 2 && layer.dead_units == 1));
  CHECK(diagnosis.without_gradient == std::vector<std::string>{"spare"});
}

TEST_CASE("masked units are not dead") {
  const nn::Gpt<float> model(tiny_gpt("dsmfn:mask=random"), Rng{1});
  const auto ids = random_ids({2, 7});
  const auto layers = check::diagnose({[&] { return model.loss(ids, ids); }, model}).layers;
  const auto gate = std::find_if(layers.begin(), layers.end(),
                                 [](const auto& layer) { return layer.name.ends_with("gate_proj"); });
  CHECK((gate->units == 32 && gate->masked_units == 8 && gate->dead_units == 0));
}

TEST_CASE("anomaly mode names the first op that makes a NaN or an infinity") {
  const auto x = tensor({4, 0, 100}).requires_grad();
  const auto cause = [](detail::FunctionRef<> work) {
    const auto anomaly = check::find_anomaly(work);
    return std::string(anomaly ? anomaly->reason() : "none");
  };
  CHECK(
      mentions(cause([&] { exp(x) * 0; }),
               "forward pass of exp, [3] -> [3]: it made +inf at [2] (1 of 3 elements) from input 0 in [0, 100]"));
  CHECK(mentions(cause([&] { sum(sqrt(x) * 2).backward(); }),
                 "backward pass of sqrt, [3] -> [3]: it made +inf at [1]"));
  const auto damaged = tensor({1, kNan, 1});
  CHECK(mentions(cause([&] { return x * damaged; }), "input 1 already holds NaN at [1]"));
  x.zero_grad();
  CHECK(cause([&] { sum(softmax(where(x > 1, x, -kInf))).backward(); }) == "none");
  CHECK(mentions(cause([&] { where(x > 1, x, -kInf) * 0; }), "of mul"));
  CHECK_NOTHROW(exp(x));
}

TEST_CASE("an anomaly in a GPT has its layer and its parameter") {
  const nn::Gpt<bf16> model(tiny_gpt(), Rng{1});
  const auto ids = random_ids({2, 7});
  const auto step = [&] { model.loss(ids, ids).backward(); };
  CHECK_FALSE(check::find_anomaly(step, model.parameters()).has_value());
  model.parameter("layers.1.mlp.down_proj.weight").detach()[2][5].fill_(kNan);
  const check::Anomaly anomaly = check::find_anomaly(step, model.parameters()).value();
  CHECK(anomaly.site.module == "layers.1.mlp.down_proj");
  CHECK(mentions(anomaly.cause, "layers.1.mlp.down_proj.weight already holds NaN at [2, 5]"));
}

TEST_CASE("an observer sees each op both ways, and leaves nothing behind") {
  struct Log : detail::Observer {
    void after_forward(const detail::OpCall& call, std::span<const detail::ErasedTensor> /*inputs*/,
                       detail::ErasedTensor& result) override {
      text += fmt::format("{}/{}={} ", call.module, call.op, detail::read_values(result).at(0));
    }
    void after_backward(const detail::OpCall& call, const detail::Node& /*node*/) override {
      text += fmt::format("<{}/{} ", call.module, call.op);
    }
    std::string text;
  };
  const auto x = tensor({3}).requires_grad();
  const auto run = [&] {
    const ModuleScope outer("a");
    const auto y = x * x;
    const ModuleScope inner("b");
    return y + x;
  };
  {
    Log log;
    run().backward();
    CHECK(log.text == "a/mul=9 a.b/add=12 <a.b/add <a/mul ");
  }
  CHECK(detail::Internals::node(run())->record->call == nullptr);
}

TEST_CASE("the graph has each op and edge, and keeps names as text") {
  const auto w = tensor<double>({1, 2}).requires_grad();
  const auto loss = [&] {
    const ModuleScope scope("a\"];\nb\\");
    return exp(w * w.detach());
  };
  const check::Subject subject(loss, nn::Parameters<double>{{"w&lt;", w}});
  const std::string dot = check::to_dot(subject, check::gradcheck(subject));
  CHECK(mentions(dot, R"(label="a\"]; b\\";)"));
  CHECK(mentions(dot, R"(leaf0 [label="w&amp;lt;\n[2]")"));
  CHECK(mentions(dot, R"(op0 [label="mul\n[2]", fillcolor="#f4a6a0"])"));
  CHECK(mentions(dot, "  leaf0 -> op0;\n  op0 -> op1;\n}"));
}

TEST_CASE("a report is its verdict and an aligned table, in colour if asked") {
  const check::Report report{
      {{"wé", {2, 3}, check::Status::kPassed, 1e-9}, {"longer", {4}, check::Status::kFailed, 0.5}}};
  CHECK(report.to_string() ==
        "FAILED: 1 failed, 1 passed\n\n"
        "name    shape     error  status\n"
        "wé      [2, 3]  1.0e-09  passed\n"
        "longer  [4]     5.0e-01  FAILED\n");
  CHECK(mentions(report.to_string(true), "\x1b[31mFAILED\x1b[0m"));
}

}  // namespace
}  // namespace gradus::testing
