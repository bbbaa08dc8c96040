// Gives the tests' copies of the programs a layer with an auxiliary loss, one whose code seems to change, and the
// examples' optimiser and architectures.

#include "../support/penalised.hpp"

#include "examples/architectures.hpp"
#include "examples/lion.hpp"

namespace {

using namespace gradus;

/// The environment stands in for an edit and a new build: EDIT scales the output in the second half of a run.
class Edited final : public nn::Ffn<float> {
 public:
  Edited(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init), linear_(config.dim, config.dim, init / "linear", {.deviation = 0}) {
    add(linear_);
  }
  bool on_step(nn::Progress progress) override {
    factor_ = 2 * progress.step < progress.steps ? 1 : std::stod(std::getenv("EDIT"));
    return true;
  }
  Tensor<float> forward(const Tensor<float>& x, const Tensor<float>& /*stream*/) override {
    return linear_(x) * factor_;
  }

 private:
  nn::Linear<float> linear_;
  double factor_ = 1;
};

[[maybe_unused]] const bool kIsPenalisedRegistered = [] {
  gradus::nn::register_variant<gradus::testing::Penalised>("penalised");
  gradus::nn::register_variant<Edited>("edited");
  gradus::optim::register_optimizer<float, gradus::Cpu>("lion", example::Lion{});
  example::register_architectures<float, Cpu>();
  return true;
}();

}  // namespace
