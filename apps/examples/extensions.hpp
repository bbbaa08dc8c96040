#pragma once

// For -DGRADUS_EXTENSIONS: gives the programs --optimizer lion and --attention state_space.

#include "lion.hpp"
#include "state_space.hpp"

template <gradus::Floating T, gradus::Device D>
void register_extensions() {
  gradus::optim::register_optimizer<T, D>("lion", example::Lion{});
  gradus::nn::register_variant<example::StateSpace<T, D>>("state_space");
}
