#include "check/planted_faults.hpp"
#include "gradus/check/gradcheck.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

/// A small feedforward layer, with a planted op beside it if it is given one.
class Host final : public nn::Ffn<double> {
 public:
  Host(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init),
        w_(add_parameter({"w", zeros<double>({config.dim, config.dim})})),
        b_(add_parameter({"b", zeros<double>({config.dim})})) {}

  planted::X forward(const planted::X& x, const planted::X& /*stream*/) override {
    const auto y = silu(linear(x, w_, b_));
    return guest == nullptr ? y : y + guest({x, w_, b_, has_bug});
  }

  planted::X (*guest)(const planted::Given&) = nullptr;
  bool has_bug = false;

 private:
  planted::X w_, b_;
};

TEST_CASE("each planted fault in the middle layer of a GPT is traced to its op") {
  nn::register_variant<Host>("host");
  nn::GptConfig config = tiny_gpt("host");
  config.layers = 3;
  const nn::Gpt<double> model(config, Rng{1});
  randomise(model);
  auto& host = static_cast<Host&>(*model.blocks()[1].ffn.layer);
  const auto ids = random_ids({2, 6}), targets = random_ids({2, 6}, 1);
  const check::Subject subject([&] { return model.loss(ids, targets); }, model);
  const check::Options quick{.small = 0, .directions = 1, .samples = 0};

  REQUIRE(planted::faults().size() >= 20);
  for (const planted::Fault& fault : planted::faults()) {
    host.guest = fault.forward;
    host.has_bug = false;
    const check::Report healthy = check::gradcheck(subject, quick);
    host.has_bug = true;
    const check::Report report = check::gradcheck(subject, quick);
    INFO(fmt::format("{}: {}", fault.kind, report.fault ? report.fault->to_string() : report.summary()));
    CHECK(healthy.count(check::Status::kPassed) == std::ssize(healthy.checks));
    CHECK_FALSE(report.passed());
    CHECK(report.fault.has_value());
    if (!report.fault) continue;
    CHECK(report.fault->site.op == fault.op);
    CHECK(report.fault->site.module == "layers.1.mlp");
    CHECK(report.fault->hint.find(fault.hint) != std::string::npos);
    if (*fault.hint == '\0') CHECK((report.fault->element.has_value() && report.fault->hint.empty()));
  }
}

TEST_CASE("a fault gives the shapes, the worst element and both values") {
  const auto x = tensor<double>({2, 2}, {1, 2, -7, 3}).requires_grad();
  const auto cube = [&] {  // The derivative is 3x², and backward says 2x².
    return sum(planted::custom("cube", x, x * x * x, [&](const auto& dy) { return dy * 2 * x * x; }));
  };
  const check::Fault fault = check::gradcheck({cube, {x}}).fault.value();
  CHECK(fault.site.to_string() == "cube, [2, 2] -> [2, 2]");
  CHECK(fault.element.value() == Shape{1, 0});
  CHECK_CLOSE(fault.analytic, 98.0, 1e-12);
  CHECK_CLOSE(fault.numeric, 147.0, 1e-7);
}

TEST_CASE("a number that item took out of the graph is blamed, and not the op that used it") {
  const auto x = tensor<double>({0.3, -0.8}).requires_grad();
  const check::Fault fault = check::gradcheck({[&] { return sum(x * x / max(abs(x)).item()); }, {x}}).fault.value();
  CHECK(fault.site.op == "max");
  CHECK(fault.hint.starts_with("a value left the graph"));
}

TEST_CASE("of two faults, the one that backward meets first is named") {
  const auto x = tensor<double>({0.3, -0.8}).requires_grad();
  const auto halved = [](const char* op, const planted::X& input) {
    return planted::custom(op, input, input.clone(), [](const auto& dy) { return dy / 2; });
  };
  const auto report = check::gradcheck({[&] { return halved("late", tanh(halved("early", x))); }, {x}});
  CHECK(report.fault.value().site.op == "late");
}

TEST_CASE("a function that is cut off from its input as a whole fails") {
  const auto x = tensor<double>({0.3, -0.8}).requires_grad();
  const auto at_start = check::gradcheck({[&] { return exp(tanh(x.detach())); }, {x}});
  const auto at_end = check::gradcheck({[&] { return exp(tanh(x)).detach(); }, {x}});
  CHECK(at_start.fault.value().site.op == "tanh");
  CHECK(at_end.fault.value().site.op == "exp");
}

TEST_CASE("an overwrite is found even if nothing else uses the input") {
  const auto x = tensor<double>({0.3, -0.8}).requires_grad();
  const auto doubled = [&] {
    return record("doubled", x.detach() * 2, inputs(x),
                  [](const auto& dy, auto dx) { dx.accumulator().copy_(dy * 2); });
  };
  const check::Report report = check::gradcheck({doubled, {x}});
  CHECK_FALSE(report.passed());
  CHECK(report.fault.value().hint.starts_with("not accumulated"));
}

TEST_CASE("a wrong surrogate fails") {
  const auto x = tensor<double>({0.3, -0.8}).requires_grad();
  const auto signs = [&](double derivative) {
    const auto hard = tensor<double>({1, -1});
    return check::gradcheck({[&] {
                               return exp(planted::custom("straight_through", x, hard,
                                                          [=](const auto& dy) { return dy * derivative; }));
                             },
                             {x}});
  };
  CHECK(signs(1).checks[0].status == check::Status::kSurrogate);
  CHECK(signs(2).fault.value().site.op == "straight_through");
}

}  // namespace
}  // namespace gradus::testing
