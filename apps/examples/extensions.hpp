#pragma once

// For -DGRADUS_EXTENSIONS: gives the programs --optimizer lion, --attention state_space or gated, and --stack
// sandwich, looped or hyper.

#include "architectures.hpp"
#include "lion.hpp"
#include "state_space.hpp"

template <gradus::Floating T, gradus::Device D>
void register_extensions() {
  gradus::optim::register_optimizer<T, D>("lion", example::Lion{});
  gradus::nn::register_variant<example::StateSpace<T, D>>("state_space");
  example::register_architectures<T, D>();
}
