// The kernels that move most of a training step's bytes, and no others, for check_sass.py to read.

#include "gradus/backend/cuda/indexing.hpp"
#include "gradus/backend/cuda/map.hpp"
#include "gradus/backend/cuda/rows.hpp"
#include "gradus/kernels/activation.hpp"
#include "gradus/kernels/cross_entropy.hpp"
#include "gradus/kernels/gated.hpp"
#include "gradus/kernels/norm.hpp"
#include "gradus/kernels/reduce.hpp"
#include "gradus/kernels/rope.hpp"
#include "gradus/kernels/select.hpp"
#include "gradus/kernels/update.hpp"

namespace gradus::detail {

struct GeluForward {
  GRADUS_HOST_DEVICE float operator()(float x) const { return GeluTanh::value(x); }
};

struct GeluBackward {
  GRADUS_HOST_DEVICE float operator()(float dy, float x) const { return times_derivative(GeluTanh{}, dy, x); }
};

template <class... Kernels>
void launch_rows() {
  (cuda::detail::rows<float>(1, 1, Kernels{}), ...);
}

template <Floating T>
void launch_all() {
  launch_rows<Norm<T, true>, Norm<T, false>, StripOfRows<float, NormBackward<T, true>>,
              StripOfRows<float, NormBackward<T, false>>, RowMoments<T>, RowMomentsBackward<T>, CrossEntropy<T>,
              Rotate<T>, Gated<Silu, T>, GatedBackward<Silu, T>, StripOfRows<float, GatedBackward<Silu, T>>,
              SumColumnPieces<T>, GatherRows<float, T>>();
  cuda::detail::map<float>({}, GeluForward{}, Strided<T>{}, Strided<const T>{});
  cuda::detail::map<float>({}, GeluBackward{}, Strided<T>{}, Strided<const T>{}, Strided<const T>{});
  cuda::detail::copy({}, Strided<T>{}, Strided<const float>{});
  cuda::detail::scatter_add(ScatterAdd<T, float>{});
}

void launch_hot_kernels() {
  launch_all<bf16>();
  launch_all<float>();
  launch_rows<GradientSquares<float>, AdamWUpdate<float>>();
}

}  // namespace gradus::detail
