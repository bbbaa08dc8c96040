#pragma once

// Exercise 7: AdamW and Muon. Both change the weight in place, as in `weight -= change`.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

inline constexpr double kBeta1 = 0.9, kBeta2 = 0.99, kEpsilon = 1e-8, kWeightDecay = 0.1;

/// What an optimiser remembers about one weight. The tensors start as zeros of its shape.
struct Moments {
  Floats first, second;
  Index steps = 0;
};

void adamw_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr);

/// Divides a matrix by its Euclidean norm plus 1e-7, and then takes five Newton-Schulz steps.
Floats orthogonalise(const Floats& matrix);

/// It keeps its momentum in `moments.first`, with kBeta1.
void muon_step(const Floats& weight, const Floats& gradient, Moments& moments, double lr);

}  // namespace gradus::course
