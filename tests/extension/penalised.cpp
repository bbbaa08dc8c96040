// Gives the tests' copy of train_gpt a layer with an auxiliary loss.

#include "../support/penalised.hpp"

namespace {

[[maybe_unused]] const bool kIsPenalisedRegistered = [] {
  gradus::nn::register_variant<gradus::testing::Penalised>("penalised");
  return true;
}();

}  // namespace
