#pragma once

// An elementwise op compiles to one loop over whole packs of the wide type. Anything else (bf16, a stride, a
// broadcast, a tail) is staged through a small buffer by code that all ops share.

#include <array>
#include <cstring>
#include <utility>

#include "gradus/backend/cpu/copy.hpp"
#include "gradus/backend/cpu/threads.hpp"
#include "gradus/backend/problems.hpp"

namespace gradus::cpu::detail {

inline constexpr Index kStageSize = 512;

template <Scalar A, Element T>
inline constexpr bool kLoadsAsPack = std::same_as<A, float> && (std::same_as<T, float> || std::same_as<T, bf16>);

/// Converts whole blocks of contiguous numbers, and returns how many that was. Blocks of one size get vectorised.
template <Element From, Element To>
Index convert_blocks(const From* source, Index count, To* target) {
  constexpr Index kBlock = 32;
  for (Index first = 0; first + kBlock <= count; first += kBlock) {
    std::conditional_t<std::same_as<From, bool>, std::uint8_t, From> in[kBlock];
    std::conditional_t<std::same_as<To, bool>, std::uint8_t, To> out[kBlock];
    std::memcpy(static_cast<void*>(in), source + first, sizeof in);
    for (Index i = 0; i < kBlock; ++i) out[i] = static_cast<To>(in[i]);
    std::memcpy(static_cast<void*>(target + first), out, sizeof out);
  }
  return count - count % kBlock;
}

/// `count` values as contiguous whole packs: the source itself if it already is that, otherwise `stage`.
template <Scalar A, Element T>
[[gnu::noinline]] const A* stage_input(const T* source, Index stride, Index count, A* stage) {
  using L = Lanes<A>;
  if constexpr (std::same_as<A, T>) {
    if (stride == 1 && count % L::kSize == 0) return source;
  }
  Index i = 0;
  if constexpr (kLoadsAsPack<A, T>) {
    for (; stride == 1 && i + L::kSize <= count; i += L::kSize) {
      __builtin_prefetch(source + i + 2 * kStageSize, 0, 2);  // The memory would idle while the stage is worked on.
      L::store(stage + i, L::load(source + i));
    }
    if (stride == 1 && i < count) L::store(stage + i, L::load(source + i, static_cast<int>(count - i)));
    if (stride == 1) return stage;
    for (; stride == -1 && i + L::kSize <= count; i += L::kSize)
      L::store(stage + i, L::reversed(L::load(source - i - (L::kSize - 1))));
  } else if (stride == 1) {
    i = convert_blocks(source, count, stage);
  }
  if (stride == 0) {
    const typename L::R value = static_cast<A>(*source);
    for (; i < count; i += L::kSize) L::store(stage + i, value);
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
    for (; stride == 1 && i + L::kSize <= count; i += L::kSize) {
      __builtin_prefetch(target + i + 2 * kStageSize, 0, 2);
      L::store(target + i, L::load(stage + i));
    }
    if (stride == 1 && i < count) L::store(target + i, L::load(stage + i), static_cast<int>(count - i));
    if (stride == 1) return;
  } else if (stride == 1) {
    i = convert_blocks(stage, count, target);
  }
  for (; i < count; ++i) target[i * stride] = static_cast<T>(stage[i]);
}

template <Scalar A, class Function, std::same_as<A>... Inputs>
[[gnu::flatten]] void map_packs(const Function function, Index count, A* out, const Inputs*... inputs) {
  using L = Lanes<A>;
  Index i = 0;
  if constexpr (std::integral<A>) {  // Integers have no pack, but the compiler vectorises a block of one size.
    for (A block[8]; i + 8 <= count; i += 8) {
      for (Index lane = 0; lane < 8; ++lane) block[lane] = function(inputs[i + lane]...);
      std::memcpy(out + i, block, sizeof block);
    }
  }
  for (; i < count; i += L::kSize) L::store(out + i, function(L::load(inputs + i)...));
}

/// If the last axis jumps through an operand's memory, as in a transposed copy: an axis that does not. Otherwise
/// -1.
inline int dense_axis(const Shape& shape, std::span<Strides* const> operands) {
  for (const Strides* strides : operands) {
    int best = shape.rank() - 1;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if ((*strides)[axis] > 0 && (*strides)[axis] < (*strides)[best]) best = axis;
    }
    if ((*strides)[-1] > 16 && (*strides)[best] <= 16) return best;
  }
  return -1;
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
  const int last_axis = shape.rank() - 1;
  const bool runs_across = last_axis > 0 && shape[-1] < 8 && shape[-2] >= 4 * shape[-1];  // Tiny runs are slow.
  if (runs_across) {
    std::swap(shape[-2], shape[-1]);
    for (Strides* strides : operands) std::swap((*strides)[-2], (*strides)[-1]);
  }
  // Short runs that advance along the dense axis use each cache line many times.
  const int dense = runs_across ? last_axis - 1 : dense_axis(shape, operands);
  const Index size = shape[-1], length = dense < 0 ? kStageSize : 64;
  Shape counts = shape.with(-1, ceil_div(size, length));
  std::array<Strides, 8> steps;
  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    steps[operand] = operands[operand]->with(-1, (*operands[operand])[-1] * length);
    if (dense >= 0) std::swap(steps[operand][dense], steps[operand][-1]);
  }
  if (dense >= 0) std::swap(counts[dense], counts[-1]);
  const int run_axis = dense < 0 ? last_axis : dense;
  parallel_ranges(counts.numel(), smaller(size, length), [&](Index first, Index last) {
    std::array<Index, kMaxRank> position{};
    std::array<Index, 8> offsets{};
    const auto advance = [&](int axis, Index by) {
      position[axis] += by;
      for (std::size_t i = 0; i < operands.size(); ++i) offsets[i] += by * steps[i][axis];
    };
    Index rest = first;
    for (int axis = last_axis; axis >= 0; rest /= counts[axis--]) advance(axis, rest % counts[axis]);
    for (Index remaining = last - first; remaining > 0; --remaining) {
      run(offsets.data(), smaller(length, size - position[run_axis] * length));
      int axis = last_axis;
      for (; axis > 0 && position[axis] + 1 == counts[axis]; --axis) advance(axis, -position[axis]);
      advance(axis, 1);
    }
  });
}

/// A copy that exchanges the last axis with another, in bands of 16. False if this copy is not one.
template <Floating T>
[[gnu::noinline]] bool copy_transposed(Shape shape, Strided<T> out, Strided<const T> in) {
  constexpr Index kBand = 16;
  if (shape.numel() < 64 * kBand) return false;
  coalesce(shape, std::array{&out.strides, &in.strides});
  const int dense = dense_axis(shape, std::array{&in.strides});
  if (dense < 0 || in.strides[dense] != 1 || out.strides[-1] != 1 || smaller(shape[dense], shape[-1]) < kBand)
    return false;
  const Index pitch = out.strides[dense], whole = shape[dense] / kBand;
  for (const Index first : {Index{0}, whole * kBand}) {
    const Index rows = smaller(kBand, shape[dense] - first);
    Strides to = out.strides.with(dense, pitch * kBand), from = in.strides.with(dense, kBand);
    for_each_run(shape.with(dense, first == 0 ? whole : smaller(rows, 1)), std::array{&to, &from},
                 [&](const Index* offsets, Index count) {
                   transpose_block(in.data + first + offsets[1], from[-1], out.data + first * pitch + offsets[0],
                                   pitch, count, rows);
                 });
  }
  return true;
}

template <Scalar A, class Function, Element Out, class... In, std::size_t... kInput>
void map(const Shape& shape, [[maybe_unused]] const Function& function, std::index_sequence<kInput...> /*inputs*/,
         Strided<Out> out, Strided<In>... in) {
  static_assert(sizeof...(In) < 8, "a map takes at most 7 inputs");
  constexpr bool kIsCopy = requires { Function::kIsIdentity; };
  if constexpr (kIsCopy && kLoadsAsPack<A, Out> && (std::same_as<In, const Out> && ...)) {
    if (copy_transposed(shape, out, in...)) return;
  }
  for_each_run(shape, std::array{&out.strides, &in.strides...}, [&](const Index* offsets, Index count) {
    alignas(64) A stages[1 + sizeof...(In)][kStageSize];
    Out* const target = out.data + offsets[0];
    if constexpr (kIsCopy) {
      unstage_output(stage_input(in.data + offsets[1], in.strides[-1], count, stages[1])..., count, target,
                     out.strides[-1]);
    } else {
      A* results = stages[0];
      if constexpr (std::same_as<A, Out>) {
        if (out.strides[-1] == 1 && count % Lanes<A>::kSize == 0) results = target;
      }
      map_packs(function, count, results,
                stage_input(in.data + offsets[1 + kInput], in.strides[-1], count, stages[1 + kInput])...);
      if (results == stages[0]) unstage_output(results, count, target, out.strides[-1]);
    }
  });
}

}  // namespace gradus::cpu::detail
