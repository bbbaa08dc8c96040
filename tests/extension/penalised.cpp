// Gives the tests' copy of train_gpt a layer with an auxiliary loss, and the examples' optimiser.

#include "../support/penalised.hpp"

#include "examples/lion.hpp"

namespace {

[[maybe_unused]] const bool kIsPenalisedRegistered = [] {
  gradus::nn::register_variant<gradus::testing::Penalised>("penalised");
  gradus::optim::register_optimizer<float, gradus::Cpu>("lion", example::Lion{});
  return true;
}();

}  // namespace
