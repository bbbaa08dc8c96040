#pragma once

// Elementwise functions of strided tensors on the GPU.

#include <array>
#include <utility>

#include "gradus/backend/cuda/launch.hpp"
#include "gradus/backend/cuda/quad.hpp"
#include "gradus/core/layout.hpp"

namespace gradus::cuda::detail {

/// A map's operands, the output first. Axis 0 is the innermost.
template <std::size_t kOperands>
struct MapLayout {
  int rank;
  Index sizes[kMaxRank];
  Index strides[kOperands][kMaxRank];
  const void* data[kOperands];
};

/// Task i computes four neighbours along the innermost axis.
template <Scalar A, class Function, Element Out, class Numbers, class... In>
struct MapQuad;

template <Scalar A, class Function, Element Out, std::size_t... kInput, class... In>
struct MapQuad<A, Function, Out, std::index_sequence<kInput...>, In...> {
  static constexpr std::size_t kOperands = 1 + sizeof...(In);
  MapLayout<kOperands> layout;
  Function function;

  GRADUS_HOST_DEVICE void operator()(Index task) const {
    const Index quads = ceil_div(layout.sizes[0], 4);
    Index rest = layout.rank == 1 ? 0 : task / quads;
    const Index column = 4 * (task - rest * quads);
    Index offsets[kOperands];
    for (std::size_t operand = 0; operand < kOperands; ++operand)
      offsets[operand] = column * layout.strides[operand][0];
    for (int axis = 1; axis < layout.rank; ++axis) {
      const Index outer = axis + 1 == layout.rank ? 0 : rest / layout.sizes[axis];
      const Index position = rest - outer * layout.sizes[axis];
      for (std::size_t operand = 0; operand < kOperands; ++operand)
        offsets[operand] += position * layout.strides[operand][axis];
      rest = outer;
    }
    const auto count = static_cast<int>(smaller(4, layout.sizes[0] - column));
    const Quad<A> results =
        apply(load_quad<A>(static_cast<const In*>(layout.data[1 + kInput]) + offsets[1 + kInput],
                           layout.strides[1 + kInput][0], count)...);
    store_quad(static_cast<Out*>(const_cast<void*>(layout.data[0])) + offsets[0], layout.strides[0][0], count,
               results);
  }

  template <class... Quads>
  GRADUS_HOST_DEVICE Quad<A> apply(Quads... inputs) const {
    return {A(function(inputs.lanes[0]...)), A(function(inputs.lanes[1]...)), A(function(inputs.lanes[2]...)),
            A(function(inputs.lanes[3]...))};
  }
};

template <std::size_t kOperands>
MapLayout<kOperands> map_layout(Shape shape, std::array<Strides*, kOperands> strides,
                                std::array<const void*, kOperands> data) {
  coalesce(shape, strides);
  MapLayout<kOperands> layout{};
  layout.rank = shape.rank();
  for (std::size_t operand = 0; operand < kOperands; ++operand) {
    layout.data[operand] = data[operand];
    for (int axis = 0; axis < shape.rank(); ++axis) {
      layout.sizes[axis] = shape[-1 - axis];
      layout.strides[operand][axis] = (*strides[operand])[-1 - axis];
    }
  }
  return layout;
}

template <Scalar A, class Function, Element Out, class... In>
void map(const Shape& shape, const Function& function, Strided<Out> out, Strided<In>... in) {
  if (shape.numel() == 0) return;
  const auto layout = map_layout<1 + sizeof...(In)>(shape, {&out.strides, &in.strides...}, {out.data, in.data...});
  using Kernel = MapQuad<A, Function, Out, std::index_sequence_for<In...>, In...>;
  for_each(shape.numel() / layout.sizes[0] * ceil_div(layout.sizes[0], 4), Kernel{layout, function});
}

template <Scalar A>
struct Scaled {
  A factor;
  GRADUS_HOST_DEVICE A operator()() const { return factor; }
  GRADUS_HOST_DEVICE A operator()(A x) const { return x * factor; }
};

/// target = factor·source
template <Floating To, Floating From>
void copy(const Shape& shape, const Strided<To>& target, const Strided<const From>& source, Wide<To> factor = 1) {
  map<Wide<To>>(shape, Scaled<Wide<To>>{factor}, target, source);
}

template <Floating T>
void clear(const Shape& shape, const Strided<T>& target) {
  map<Wide<T>>(shape, Scaled<Wide<T>>{0}, target);
}

}  // namespace gradus::cuda::detail
