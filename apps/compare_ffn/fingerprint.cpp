#include "compare_ffn/fingerprint.hpp"

#include "common/cli/progress.hpp"
#include "common/instances/models.hpp"

namespace gradus::apps {

namespace {

constexpr Index kProbeTokens = 32, kProbeSteps = 10;

/// The logarithm of a tensor's length, and its direction along random numbers: both are about 1 at any size.
double summary_of(const Tensor<float>& tensor) {
  Rng rng{0};
  double squares = 0, projection = 0;
  for (const double value : tensor.to_vector()) {
    squares += value * value;
    projection += value * (2 * rng.uniform() - 1);
  }
  return squares > 0 && std::isfinite(squares) ? std::log(squares) / 2 + projection / std::sqrt(squares) : 0;
}

using Forward = std::function<Tensor<float>(const Tensor<float>&, nn::Pass<float>&)>;

/// Adds the share of one part, a block or a stack, to each number.
void probe(const nn::GptConfig& config, const nn::Module<float>& part, const Forward& forward, Index steps,
           Rng& rng, Fingerprint& fingerprint) {
  for (const auto& parameter : part.parameters()) {
    fingerprint[0] += summary_of(parameter.value.detach()) + static_cast<double>(parameter.role) +
                      std::log(parameter.adam_lr.value_or(1) + 1e-9);
    // A weight that starts at zero would hide the code behind it.
    parameter.value.detach() += randn(parameter.value.shape(), rng) * config.init_deviation;
  }

  const Index time = std::min(kProbeTokens, config.context);
  nn::Positions<float, Cpu> positions{.ids = randint(0, config.vocab, {1, time}, rng)};
  if (!config.is_gpt2()) positions.rope = detail::rope_table_of<float, Cpu>(config, time);
  for (Index step = 0; step < steps; ++step) {
    for (auto* layer : detail::sublayers_of(part)) layer->on_step({step, kProbeSteps});
    const auto x = randn({1, time, config.dim}, rng).requires_grad();
    nn::Pass<float> pass({.takes_losses = true});
    pass.positions = positions;
    const auto change = forward(x, pass) - x;
    pass.finish(part, time);
    const auto auxiliary = pass.auxiliary_loss();
    const auto loss = sum(change * randn(x.shape(), rng));
    (auxiliary.defined() ? loss + auxiliary : loss).backward();
    fingerprint[1] += summary_of(change.detach());
    fingerprint[2] += auxiliary.defined() ? summary_of(auxiliary.detach()) : 0;
    fingerprint[3] += summary_of(x.grad());
  }
  // As one vector, since some of them are nothing but rounding errors.
  std::vector<Tensor<float>> gradients{zeros({1})};
  for (const auto& parameter : part.parameters()) {
    if (parameter.value.has_grad()) gradients.push_back(parameter.value.grad().flatten());
  }
  fingerprint[4] += summary_of(cat(gradients));
}

}  // namespace

Fingerprint fingerprint_of(const nn::GptConfig& config) {
  Fingerprint fingerprint(5);
  try {
    for (Index layer = 0; layer < config.layers; ++layer) {
      Rng rng{static_cast<std::uint64_t>(layer)};
      const nn::Block<float> block(config, nn::Init(rng) / "block", layer);
      probe(config, block, block, layer == 0 || layer == config.layers - 1 ? kProbeSteps : 1, rng, fingerprint);
    }
    if (config.stack != "standard") {
      Rng rng{0};
      const auto stack = detail::stacks<float, Cpu>().make(config.stack, config, rng);
      probe(
          config, *stack, [&](const auto& x, auto& pass) { return stack->forward(x, pass); }, 1, rng, fingerprint);
    }
  } catch (const Error& error) {
    note(
        fmt::format("A change to the code of {} will not be noticed, because it does not run in f32 on the CPU: {}",
                    nn::Variant(config.ffn).name(), error.reason()));
    return {};
  }
  return fingerprint;
}

bool is_same_code(const Fingerprint& first, const Fingerprint& second) {
  return first.empty() || second.empty() ||
         std::ranges::equal(first, second, [](double a, double b) { return std::abs(a - b) < 2e-4; });
}

}  // namespace gradus::apps
