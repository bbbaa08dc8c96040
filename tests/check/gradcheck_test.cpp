#include "gradus/check/gradcheck.hpp"

#include "gradus/check/compare.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

using check::Status;

nn::GptConfig seeded_config(Rng& rng) {
  const auto one_of = [&](std::vector<std::string> choices) {
    return choices[static_cast<std::size_t>(rng.below(std::ssize(choices)))];
  };
  nn::GptConfig config{
      .arch = one_of({"llama", "gpt2"}), .vocab = 19, .context = 2 + rng.below(8), .layers = 1 + rng.below(2)};
  config.kv_heads = 1 + rng.below(2);
  config.heads = config.kv_heads * (1 + rng.below(2));
  config.dim = config.heads * (2 + 2 * rng.below(3));
  const Index branches = 1 + rng.below(4);
  config.hidden = branches * (2 + rng.below(5));
  config.ffn = one_of({"dsmfn", "dsmfn", "swiglu", "gelu", "relu2"});
  if (config.ffn == "dsmfn") {
    config.ffn += fmt::format(":router_hidden=3:branches={}", branches);
    config.ffn += ":combine=" + one_of({"concat", "sum"});
    config.ffn += ":mask=" + one_of({"learned", "learned", "random", "none"});
    config.ffn += ":router=" + one_of({"mlp", "mlp", "uniform"});
    config.ffn += ":router_stats=" + one_of({"input", "residual"});
  }
  config.dropout = rng.below(2) == 0 ? 0 : 0.2;
  config.init_deviation = std::pow(10, -2 * rng.uniform());
  config.tie_embeddings = rng.below(2) == 0;
  config.padded_vocab = config.vocab + rng.below(3);
  if (config.ffn.starts_with("dsmfn") && rng.below(3) == 0) {
    config.ffn = fmt::format("dsmfn:branches={}:active={}", branches, rng.below(branches + 1));
    config.ffn += ":mask=" + one_of({"learned", "real", "soft"});
    config.ffn += ":router=" + one_of({"linear", "both"});
    config.ffn += ":combine=" + one_of({"concat", "sum"});
  }
  return config;
}

TEST_CASE("200 seeded GPTs raise no false alarm") {
  Index tested = 0, tensors = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Rng rng{seed};
    const nn::Gpt<double> model(seeded_config(rng), rng);
    if (seed % 2 == 0) randomise(model);  // The others keep their zeros and ones.
    model.on_step({rng.below(100), 100});
    const Shape shape{1 + rng.below(2), model.config().context};
    const auto ids = random_ids(shape, seed), targets = random_ids(shape, seed + 200);
    const auto report = check::gradcheck({[&] { return model.loss(ids, targets); }, model},
                                         {.small = 4, .directions = 1, .samples = 2, .seed = seed});
    INFO(fmt::format("seed {}, {}\n{}", seed, model.config().ffn, report.to_string()));
    CHECK(report.count(Status::kFailed) == 0);
    // A norm of two numbers is nearly constant, so gradients behind it may be lost in rounding.
    CHECK((report.passed() || model.config().dim == 2));
    tested += report.count(Status::kPassed) + report.count(Status::kSurrogate);
    tensors += std::ssize(report.checks) - report.count(Status::kFrozen);
  }
  CHECK(10 * tested > 9 * tensors);  // Silence must not come from testing nothing.
}

TEST_CASE("kinks and jumps raise no false alarm, on them or near them") {
  for (std::uint64_t seed = 0; seed < 4000; ++seed) {
    Rng rng{seed};
    Values points{1, -2};
    for (int i = 0; i < 30; ++i)
      points.push_back(rng.below(4) == 0 ? 0.5 : 0.5 + (rng.uniform() - 0.5) * std::pow(10, -12 * rng.uniform()));
    const auto x = tensor<double>(points).requires_grad();
    const auto kinked = [&] {
      if (seed % 4 < 2) return seed % 4 == 0 ? relu(x - 0.5) : abs(x - 0.5);
      return seed % 4 == 2 ? clamp(x, 0.5, 2) : where(x > 0.5, x * 3, x);
    };
    const auto report = check::gradcheck({kinked, {x}}, {.small = seed % 8 < 4 ? 32 : 0, .seed = seed});
    INFO(fmt::format("seed {}\n{}", seed, report.to_string()));
    CHECK(report.count(Status::kFailed) == 0);
    if (seed % 8 < 4) CHECK(report.passed());
  }
}

TEST_CASE("the step fits values of any size") {
  for (const double size : {1e-30, 1e-8, 1.0, 1e12}) {
    const auto x = (tensor<double>({1, 2, 5}) * size).requires_grad();
    CHECK(check::gradcheck({[&] { return log(x); }, {x}}).passed());
    CHECK_FALSE(check::gradcheck({[&] { return log(x) + 0.001 * log(x.detach()); }, {x}}).passed());
  }
  const auto x = tensor<double>({1e-5, 1, 300}).requires_grad();
  CHECK(check::gradcheck({[&] { return log(x) + sin(x * 100); }, {x}}).passed());
}

TEST_CASE("a gradient that is all zero is untested, and does not pass") {
  const auto x = tensor<double>({1, 2}).requires_grad(), unused = tensor<double>({3}).requires_grad();
  const auto report = check::gradcheck({[&] { return x * 0; }, {x, unused, tensor<double>({4})}});
  CHECK(report.summary() == "2 untested, 1 frozen");
  CHECK_FALSE(report.passed());
}

TEST_CASE("a gradient that cannot be resolved does not pass, though the others do") {
  const auto x = tensor<double>({1, 2}).requires_grad(), y = tensor<double>({3, 0.5}).requires_grad();
  const auto check_with = [&](const std::function<Tensor<double>()>& term) {
    const auto report = check::gradcheck({[&] { return x + term(); }, {x, y}});
    INFO(report.to_string());
    CHECK_FALSE(report.passed());
    CHECK(report.to_string().starts_with("INCONCLUSIVE: 1 unresolved, 1 passed\n"));
    return report.checks[1];
  };
  // Half of this gradient is missing, below the rounding of x.
  CHECK(check_with([&] { return (y + y.detach()) * 1e-13 + 1e4; }).note == "2 of 2 probes are lost in rounding");
  CHECK(check_with([&] { return relu(y - tensor<double>({3, 0.5})); }).kinks == 2);
}

TEST_CASE("gradients of any size are told apart") {
  const auto x = tensor<double>({1, 2, 5}).requires_grad();
  for (const double size : {1e-200, 1e200}) {
    const check::Subject right{[&] { return x * size; }, {x}}, wrong{[&] { return (x + x.detach()) * size; }, {x}};
    const check::Subject doubled{[&] { return x * (2 * size); }, {x}};
    CHECK(check::gradcheck(right, {.small = 0, .samples = 0}).passed());
    CHECK(check::gradcheck(wrong, {.small = 0, .samples = 0}).count(Status::kFailed) == 1);
    CHECK(check::compare(right, right, 1e-9).passed());
    CHECK(check::compare(doubled, right, 1e-9).checks[0].error == doctest::Approx(1));
  }
}

TEST_CASE("DSMFN's scores are a surrogate, and dropout is replayed") {
  nn::GptConfig config = tiny_gpt();
  config.dropout = 0.3;
  const nn::Gpt<double> model(config, Rng{1});
  randomise(model);
  model.on_step({59, 100});
  const auto ids = random_ids({2, 4});
  model.loss(ids, ids).backward();
  const Values state = all_values(model.state()), gradient = values(model.parameter("norm.weight").grad());

  const auto report = check::gradcheck({[&] { return model.loss(ids, ids); }, model}, {.small = 4, .samples = 2});
  for (const check::Check& check : report.checks)
    CHECK(check.status == (check.name.ends_with("mask_scores") ? Status::kSurrogate : Status::kPassed));
  CHECK_SAME(all_values(model.state()), state);
  CHECK_SAME(model.parameter("norm.weight").grad(), gradient);
}

TEST_CASE("a strided input is checked in place") {
  const auto x = tensor<double>({2, 3}, {1, 2, 3, 4, 5, 6}).transpose().requires_grad();
  for (const Index small : {0, 6}) CHECK(check::gradcheck({[&] { return x * x; }, {x}}, {.small = small}).passed());
  CHECK_VALUES(x, 1, 4, 2, 5, 3, 6);
}

TEST_CASE("a result that is not finite is traced to its op") {
  const auto x = tensor<double>({1, -2}).requires_grad();
  const auto report = check::gradcheck({[&] { return exp(sqrt(x)); }, {x}});
  CHECK_FALSE(report.passed());
  CHECK(report.fault.value().site.op == "sqrt");
}

TEST_CASE("what cannot be checked is refused") {
  const auto x = tensor<double>({1, 2}).requires_grad(), constant = x.detach();
  const auto single = tensor({1, 2}).requires_grad();
  Rng rng{1};
  CHECK_FAILS(check::gradcheck({[&] { return -single; }, {single}}), "need double; got f32");
  CHECK_FAILS(check::gradcheck({[&] { return cast<float>(x); }, {x}}), "must return double");
  CHECK_FAILS(check::gradcheck({[&] { return -x; }, {x * 2}}), "must be a leaf");
  CHECK_FAILS(check::gradcheck({[&] { return -x; }, {constant}}), "requires_grad()");
  CHECK_FAILS(check::gradcheck({[&] { return x * randn<double>({2}, rng); }, {x}}), "same result on every call");
  CHECK_FAILS(check::gradcheck({[&] { return -x; }, {x}}, {.tolerance = 0}), "tolerance");
}

}  // namespace
}  // namespace gradus::testing
