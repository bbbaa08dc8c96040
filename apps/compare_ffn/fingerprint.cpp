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

/// Adds one block's share to each number.
void probe_block(const nn::GptConfig& config, Index layer, Fingerprint& fingerprint) {
  Rng rng{static_cast<std::uint64_t>(layer)};
  const nn::Block<float> block(config, nn::Init(rng) / "block", layer);
  for (const auto& parameter : block.parameters()) {
    fingerprint[0] += summary_of(parameter.value.detach()) + static_cast<double>(parameter.role) +
                      std::log(parameter.adam_lr.value_or(1) + 1e-9);
    // A weight that starts at zero would hide the code behind it.
    parameter.value.detach() += randn(parameter.value.shape(), rng) * config.init_deviation;
  }

  const Index time = std::min(kProbeTokens, config.context);
  nn::Positions<float, Cpu> positions{.ids = randint(0, config.vocab, {1, time}, rng)};
  if (!config.is_gpt2()) positions.rope = detail::rope_table_of<float, Cpu>(config, time);
  const bool follows_schedule = layer == 0 || layer == config.layers - 1;
  for (Index step = 0; step < (follows_schedule ? kProbeSteps : 1); ++step) {
    block.attention->on_step({step, kProbeSteps});
    block.ffn->on_step({step, kProbeSteps});
    const auto x = randn({1, time, config.dim}, rng).requires_grad();
    const auto change = block(x, positions) - x, auxiliary = block.take_auxiliary_loss();
    const auto loss = sum(change * randn(x.shape(), rng));
    (auxiliary.defined() ? loss + auxiliary : loss).backward();
    fingerprint[1] += summary_of(change.detach());
    fingerprint[2] += auxiliary.defined() ? summary_of(auxiliary.detach()) : 0;
    fingerprint[3] += summary_of(x.grad());
  }
  // As one vector, since some of them are nothing but rounding errors.
  std::vector<Tensor<float>> gradients{zeros({1})};
  for (const auto& parameter : block.parameters()) {
    if (parameter.value.has_grad()) gradients.push_back(parameter.value.grad().flatten());
  }
  fingerprint[4] += summary_of(cat(gradients));
}

}  // namespace

Fingerprint fingerprint_of(const nn::GptConfig& config) {
  Fingerprint fingerprint(5);
  try {
    for (Index layer = 0; layer < config.layers; ++layer) probe_block(config, layer, fingerprint);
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
