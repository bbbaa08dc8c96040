#pragma once

// Compares a student's tensors with the right ones, and with those that known mistakes give.

#include "common/is_close.hpp"
#include "exercises/course/step.hpp"
#include "exercises/course/tensors.hpp"

namespace gradus::course {

struct Mistake {
  Floats result;
  std::string hint;
};

using Function = std::function<Floats(const Floats&)>;

/// Normal random numbers, the same in every run.
Floats normal(const Shape& shape);

/// As "[1, 2, 3]".
std::string listed(const std::vector<Index>& numbers);

bool all_finite(const Floats& x);

using apps::is_close;

/// `what` is the subject of a sentence, such as "your softmax".
void expect_close(const std::string& what, const Floats& yours, const Floats& expected,
                  const std::vector<Mistake>& mistakes = {}, double tolerance = 1e-4);

/// That `backward` turns a dy into the gradient of Σ dy·f(x) in x, as finite differences give it.
void expect_gradient(const std::string& what, const Function& f, const Floats& x, const Function& backward);

/// The same for the gradient that the library's autograd finds through f.
void expect_differentiable(const std::string& what, const Function& f, const Floats& x);

}  // namespace gradus::course
