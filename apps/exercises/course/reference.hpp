#pragma once

// The library's fused ops and layers, in the shapes that the exercises use.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// x is [..., time, dim].
inline Floats library_rope(const Floats& x, Index start, double theta = 10000) {
  const Index time = x.size(-2);
  const auto table = rope_table<float>(start + time, x.size(-1), theta).slice(0, start, start + time);
  return gradus::rope(x.unsqueeze(-2), table).squeeze(-2);
}

/// A copy of one of the library's matrices, which are [out, in], as [in, out].
inline Floats matrix_of(const nn::Module<float>& module, const std::string& name) {
  return module.parameter(name + ".weight").detach().transpose().contiguous().clone();
}

}  // namespace gradus::course
