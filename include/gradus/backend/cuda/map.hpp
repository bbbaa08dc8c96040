#pragma once

// Elementwise functions of strided tensors on the GPU.

#include <array>
#include <utility>

#include "gradus/backend/cuda/access.hpp"
#include "gradus/backend/cuda/launch.hpp"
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

/// One task's numbers in an input.
template <Element T, int kLanes>
struct MapInput {
  using Stored = StoredPack<T, kLanes>;
  const T* first;
  Index stride;

  GRADUS_HOST_DEVICE bool loads_at_once() const {
    return stride == 0 || (stride == 1 && Stored::misalignment(first) == 0);
  }
  GRADUS_HOST_DEVICE Stored load() const {
    return stride == 0 ? Stored::filled_with(load_global(first)) : Stored::load(first);
  }
};

/// Task i computes one pack of neighbours along the innermost axis.
template <Scalar A, class Function, Element Out, class Numbers, class... In>
struct MapPack;

template <Scalar A, class Function, Element Out, std::size_t... kInput, class... In>
struct MapPack<A, Function, Out, std::index_sequence<kInput...>, In...> {
  static constexpr std::size_t kOperands = 1 + sizeof...(In);
  static constexpr int kLanes = kLanesFor<Out, std::remove_const_t<In>...>;
  MapLayout<kOperands> layout;
  Function function;

  GRADUS_HOST_DEVICE void operator()(Index task) const {
    const Index packs = ceil_div(layout.sizes[0], kLanes);
    Index rest = layout.rank == 1 ? 0 : task / packs;
    const Index column = kLanes * (task - rest * packs);
    Index offsets[kOperands];
    for (std::size_t operand = 0; operand < kOperands; ++operand)
      offsets[operand] = column * layout.strides[operand][0];
    GRADUS_NO_UNROLL
    for (int axis = 1; axis < layout.rank; ++axis) {
      const Index outer = axis + 1 == layout.rank ? 0 : rest / layout.sizes[axis];
      const Index position = rest - outer * layout.sizes[axis];
      for (std::size_t operand = 0; operand < kOperands; ++operand)
        offsets[operand] += position * layout.strides[operand][axis];
      rest = outer;
    }
    compute(static_cast<int>(smaller(kLanes, layout.sizes[0] - column)),
            static_cast<Out*>(const_cast<void*>(layout.data[0])) + offsets[0], layout.strides[0][0],
            MapInput<std::remove_const_t<In>, kLanes>{
                static_cast<const In*>(layout.data[1 + kInput]) + offsets[1 + kInput],
                layout.strides[1 + kInput][0]}...);
  }

  template <class... Inputs>
  GRADUS_HOST_DEVICE void compute(int count, Out* out, Index out_stride, Inputs... in) const {
    const bool stores_at_once =
        count == kLanes && out_stride == 1 && StoredPack<Out, kLanes>::misalignment(out) == 0;
    if (stores_at_once && (in.loads_at_once() && ...)) return compute_pack(out, in.load()...);
    GRADUS_NO_UNROLL
    for (int lane = 0; lane < count; ++lane)
      store_number(out + lane * out_stride, A(function(load_number<A>(in.first + lane * in.stride)...)));
  }

  template <class... Stored>
  GRADUS_HOST_DEVICE void compute_pack(Out* out, Stored... in) const {
    store_pack(out, apply(in.template widened<A>()...));
  }

  template <class... Packs>
  GRADUS_HOST_DEVICE Pack<A, kLanes> apply(Packs... in) const {
    Pack<A, kLanes> results;
    GRADUS_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) results.lanes[lane] = A(function(in.lanes[lane]...));
    return results;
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
  using Kernel = MapPack<A, Function, Out, std::index_sequence_for<In...>, In...>;
  for_each(shape.numel() / layout.sizes[0] * ceil_div(layout.sizes[0], Kernel::kLanes), Kernel{layout, function});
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
