#pragma once

// The CPU backend.

#include <cstring>

#include "gradus/backend/cpu/attention_backward.hpp"
#include "gradus/backend/cpu/attention_forward.hpp"
#include "gradus/backend/cpu/gemm/eigen_gemm.hpp"
#include "gradus/backend/cpu/gemm/gemm_amx.hpp"
#include "gradus/backend/cpu/gemm/gemm_plan.hpp"
#include "gradus/backend/cpu/gemm/gemm_vendor.hpp"
#include "gradus/backend/cpu/gemm/gemv.hpp"
#include "gradus/backend/cpu/map.hpp"
#include "gradus/backend/cpu/rows.hpp"
#include "gradus/backend/device.hpp"

namespace gradus {
namespace cpu::detail {

template <Floating In, Floating Out>
void gemm(const Gemm<In, Out>& p) {
  if (p.batch * p.m * p.n == 0) return;
  if constexpr (std::same_as<In, double>) {
    eigen_gemm(p);
  } else if (suits_gemv(p)) {
    gemv(p);
  } else {
#ifdef GRADUS_HAS_VENDOR_GEMM
    if constexpr (kVendorMultiplies<In>) {
      if (VendorBlocks::suits(p)) return packed_gemm<VendorBlocks>(p);
    }
#endif
#ifdef GRADUS_MAY_HAVE_AMX
    if constexpr (std::same_as<In, bf16>) {
      if (p.k > 0 && has_amx()) return packed_gemm<AmxBlocks>(p);
    }
#endif
    packed_gemm<VectorBlocks>(p);
  }
}

/// Each thread owns some rows of the table and reads all the ids, so a row's terms keep their order.
template <Floating T, Floating Sum>
void scatter_add(const ScatterAdd<T, Sum>& p) {
  const Index owners = std::clamp<Index>(p.count * p.width / 16384, 1, threads());
  parallel_for(owners, [&](Index owner) {
    for (Index i = 0; i < p.count; ++i) {
      if (p.ids[i] % owners != owner) continue;
      const T* row = p.rows + i * p.width;
      Sum* sum = p.table + p.ids[i] * p.width;
      VectorTeam<Wide<T>>{}.each(p.width, [&](auto at) { at.store(sum, at.load(sum) + at.load(row)); });
    }
  });
}

}  // namespace cpu::detail

/// backend/device.hpp explains the members.
struct Cpu {
  static constexpr const char* kName = "cpu";
  static constexpr bool kIsHost = true;
  static constexpr Index kChunkElements = Index{1} << 21;

  static constexpr bool kMayHaveFastBf16 = cpu::detail::kHasBf16Dot;

  static bool has_fast_bf16() { return kMayHaveFastBf16; }
  static CachingAllocator& allocator() { return cpu::detail::allocator(); }
  static void upload(void* target, const void* source, Index bytes) {
    if (bytes > 0) std::memcpy(target, source, static_cast<std::size_t>(bytes));
  }
  static void download(void* target, const void* source, Index bytes) { upload(target, source, bytes); }
  static void synchronize() {}

  template <Scalar A, class Function, Element Out, class... In>
  static void map(const Shape& shape, const Function& function, const detail::Strided<Out>& out,
                  const detail::Strided<In>&... in) {
    cpu::detail::map<A>(shape, function, std::index_sequence_for<In...>{}, out, in...);
  }

  template <Scalar A, class Kernel>
  static void rows(Index count, Index width, const Kernel& kernel) {
    cpu::detail::parallel_ranges(count, width + 32,
                                 [&](Index first, Index last) { cpu::detail::run_rows<A>(kernel, first, last); });
  }

  template <std::invocable<Index> Kernel>
  static void for_each(Index count, Index cost, const Kernel& kernel) {
    cpu::detail::parallel_ranges(count, 4 * cost, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) kernel(i);
    });
  }

  template <Floating In, Floating Out>
  static void gemm(const detail::Gemm<In, Out>& problem) {
    cpu::detail::gemm(problem);
  }

  template <Floating T, Floating Sum>
  static void scatter_add(const detail::ScatterAdd<T, Sum>& problem) {
    cpu::detail::scatter_add(problem);
  }

  static void check_indices(const Index* indices, Index count, const detail::IndexRange& range) {
    std::atomic<bool> is_plain{true};
    cpu::detail::parallel_ranges(count, 1, [&](Index first, Index last) {
      std::uint64_t largest = 0;  // A negative index counts as a huge one.
      for (Index i = first; i < last; ++i) largest = std::max(largest, static_cast<std::uint64_t>(indices[i]));
      if (!range.admits(static_cast<Index>(largest)) || static_cast<Index>(largest) == range.ignored)
        is_plain = false;
    });
    for (Index i = is_plain ? count : 0; i < count; ++i) {
      if (!range.admits(indices[i])) range.reject(indices[i]);
    }
  }

  template <Floating T>
  static void attention(const detail::AttentionProblem<T>& problem) {
    cpu::detail::attention_forward(problem);
  }

  template <Floating T>
  static void attention_backward(const detail::AttentionProblem<T>& problem,
                                 const detail::AttentionGradients<T>& gradients) {
    cpu::detail::attention_backward(problem, gradients);
  }
};

static_assert(Device<Cpu>);

}  // namespace gradus
