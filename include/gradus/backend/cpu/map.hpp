#pragma once

// An elementwise op compiles to one loop over whole packs of the wide type. Anything else (bf16, a stride, a
// broadcast, a tail) is staged through a small buffer by code that all ops share.

#include <array>
#include <utility>

#include "gradus/backend/cpu/lanes.hpp"
#include "gradus/backend/cpu/threads.hpp"
#include "gradus/backend/problems.hpp"

namespace gradus::cpu::detail {

inline constexpr Index kStageSize = 512;

template <Scalar A, Element T>
inline constexpr bool kLoadsAsPack = std::same_as<A, float> && (std::same_as<T, float> || std::same_as<T, bf16>);

/// `count` values as contiguous whole packs: the source itself if it already is that, otherwise `stage`.
template <Scalar A, Element T>
[[gnu::noinline]] const A* stage_input(const T* source, Index stride, Index count, A* stage) {
  using L = Lanes<A>;
  if constexpr (std::same_as<A, T>) {
    if (stride == 1 && count % L::kSize == 0) return source;
  }
  Index i = 0;
  if constexpr (kLoadsAsPack<A, T>) {
    for (; stride == 1 && i + L::kSize <= count; i += L::kSize) L::store(stage + i, L::load(source + i));
    for (; stride == 0 && i < count; i += L::kSize) L::store(stage + i, static_cast<A>(*source));
  }
  for (; i < count; ++i) stage[i] = static_cast<A>(source[i * stride]);
  for (; i % L::kSize != 0; ++i) stage[i] = 0;
  return stage;
}

template <Scalar A, Element T>
[[gnu::noinline]] void unstage_output(const A* stage, Index count, T* target, Index stride) {
  using L = Lanes<A>;
  Index i = 0;
  if constexpr (kLoadsAsPack<A, T>) {
    for (; stride == 1 && i + L::kSize <= count; i += L::kSize) L::store(target + i, L::load(stage + i));
  }
  for (; i < count; ++i) target[i * stride] = static_cast<T>(stage[i]);
}

template <Scalar A, class Function, std::same_as<A>... Inputs>
[[gnu::flatten]] void map_packs(const Function function, Index count, A* out, const Inputs*... inputs) {
  using L = Lanes<A>;
  for (Index i = 0; i < count; i += L::kSize) L::store(out + i, function(L::load(inputs + i)...));
}

/// Calls run(offsets, count) for runs of at most kStageSize elements along the last axis, in parallel.
[[gnu::noinline]] inline void for_each_run(Shape shape, std::span<Strides* const> operands,
                                           FunctionRef<const Index*, Index> run) {
  const Index count = shape.numel();
  if (count == 0) return;
  if (count == 1) {  // Scalars are common, and need none of the planning below.
    for (Strides* strides : operands) *strides = {0};
    const FlushDenormals flush;
    return run(std::array<Index, 8>{}.data(), 1);
  }
  coalesce(shape, operands);
  const Index runs_in_row = ceil_div(shape[-1], kStageSize);
  const Index rows = shape.product(0, shape.rank() - 1);
  parallel_ranges(rows * runs_in_row, smaller(shape[-1], kStageSize), [&](Index first, Index last) {
    Shape position = shape.with(-1, first % runs_in_row * kStageSize);
    Index row = first / runs_in_row;
    for (int axis = shape.rank() - 2; axis >= 0; row /= shape[axis--]) position[axis] = row % shape[axis];
    for (Index remaining = last - first; remaining > 0; --remaining) {
      std::array<Index, 8> offsets{};
      for (std::size_t operand = 0; operand < operands.size(); ++operand) {
        for (int axis = 0; axis < shape.rank(); ++axis)
          offsets[operand] += position[axis] * (*operands[operand])[axis];
      }
      run(offsets.data(), smaller(kStageSize, shape[-1] - position[-1]));
      position[-1] += kStageSize;
      for (int axis = shape.rank() - 1; axis > 0 && position[axis] >= shape[axis]; --axis) {
        position[axis] = 0;
        ++position[axis - 1];
      }
    }
  });
}

template <Scalar A, class Function, Element Out, class... In, std::size_t... kInput>
void map(const Shape& shape, const Function& function, std::index_sequence<kInput...> /*inputs*/, Strided<Out> out,
         Strided<In>... in) {
  static_assert(sizeof...(In) < 8, "a map takes at most 7 inputs");
  for_each_run(shape, std::array{&out.strides, &in.strides...}, [&](const Index* offsets, Index count) {
    alignas(64) A stages[1 + sizeof...(In)][kStageSize];
    Out* const target = out.data + offsets[0];
    A* results = stages[0];
    if constexpr (std::same_as<A, Out>) {
      if (out.strides[-1] == 1 && count % Lanes<A>::kSize == 0) results = target;
    }
    map_packs(function, count, results,
              stage_input(in.data + offsets[1 + kInput], in.strides[-1], count, stages[1 + kInput])...);
    if (results == stages[0]) unstage_output(results, count, target, out.strides[-1]);
  });
}

}  // namespace gradus::cpu::detail
