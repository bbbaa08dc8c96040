#pragma once

// The library as the exercises see it. Their files are not optimised, to build quickly, so their ops come compiled.

#include "exercises/course/not_written.hpp"
#include "gradus/compiled/compiled.hpp"

namespace gradus::course {
using Floats = Tensor<float>;
using Ids = Tensor<Index>;
}  // namespace gradus::course

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a keyword
#define GRADUS_COURSE_INSTANCES(linkage)                                                          \
  linkage template course::Floats sin(const course::Floats&);                                     \
  linkage template course::Floats cos(const course::Floats&);                                     \
  linkage template course::Floats gelu_tanh(const course::Floats&);                               \
  linkage template course::Floats softplus(const course::Floats&);                                \
  linkage template course::Floats rsqrt(const course::Floats&);                                   \
  linkage template course::Floats norm(const course::Floats&, const Axes&, bool);                 \
  linkage template course::Floats var(const course::Floats&, const Axes&, VarianceOptions);       \
  linkage template course::Floats logsumexp(const course::Floats&, const Axes&, bool);            \
  linkage template course::Floats gather(const course::Floats&, Index, const course::Ids&);       \
  linkage template course::Floats index_select(const course::Floats&, Index, const course::Ids&); \
  linkage template course::Floats broadcast_to(const course::Floats&, const Shape&);              \
  linkage template course::Floats cast<float>(const course::Ids&);                                \
  linkage template course::Floats cast<float>(const Tensor<bool>&);
// NOLINTEND(bugprone-macro-parentheses)

namespace gradus {
GRADUS_COURSE_INSTANCES(extern)
}
