#pragma once

// What this machine can do at best, on the current number of threads.

#include <algorithm>

#include "common/cli/progress.hpp"
#include "gradus/backend/cpu/cpu.hpp"
#include "gradus/core/storage.hpp"

namespace gradus::apps {

/// The shortest time that `work` takes, over about `seconds`.
inline double best_seconds(double seconds, detail::FunctionRef<> work) {
  double best = 1e9;
  for (const Stopwatch total; total.seconds() < seconds || best == 1e9;) {
    const Stopwatch clock;
    work();
    best = std::min(best, clock.seconds());
  }
  return best;
}

#ifdef GRADUS_MAY_HAVE_AMX
/// GFLOP/s of the matrix unit, on operands in the L1 cache.
inline double amx_gflops(double seconds) {
  using cpu::detail::kAmxSide;
  constexpr Index kSteps = 1 << 20;
  const double time = best_seconds(seconds, [] {
    cpu::parallel_for(cpu::threads(), [](Index /*thread*/) {
      const cpu::detail::Amx amx;
      alignas(64) float words[kAmxSide * 128] = {}, sums[kAmxSide * kAmxSide] = {};
      for (Index done = 0; done < kSteps; done += 128)
        cpu::detail::Amx::multiply({128, {words, 128}, words, kAmxSide, sums, kAmxSide, false}, [] {});
    });
  });
  return 4e-9 * kSteps * kAmxSide * kAmxSide * cpu::threads() / time;
}
#endif

/// GFLOP/s of multiply-adds between registers, with the instruction that our products in T use.
template <Floating T>
double peak_gflops(double seconds) {
#ifdef GRADUS_MAY_HAVE_AMX
  if (std::same_as<T, bf16> && cpu::detail::has_amx()) return amx_gflops(seconds);
#endif
  using Step = cpu::detail::StepFor<T>;
  using L = cpu::detail::Lanes<float>;
  using Pack = L::R;
  constexpr int kChains = cpu::detail::kTileRows * cpu::detail::kTilePacks;
  constexpr Index kRounds = 400'000;
  const double time = best_seconds(seconds, [] {
    cpu::parallel_for(cpu::threads(), [](Index /*thread*/) {
      static const volatile float kUnknown = 0.5;  // So that the compiler can neither fold nor merge the chains
      const Pack factor = kUnknown + 0;
      Pack sums[kChains];
      for (Pack& sum : sums) sum = kUnknown + 0;
      for (Index round = 0; round < kRounds; ++round) {
#pragma GCC unroll 24
        for (int chain = 0; chain < kChains; ++chain) sums[chain] = Step::multiply_add(factor, factor, sums[chain]);
      }
      for (const Pack& sum : sums) [[maybe_unused]]
        const volatile float kept = L::sum(sum);
    });
  });
  return 2e-9 * kRounds * kChains * L::kSize * Step::kDepth * cpu::threads() / time;
}

/// GB/s of reading 512 MB: the best of one to eight streams a thread.
inline double read_bandwidth(double seconds) {
  constexpr Index kFloats = Index{1} << 27, kPiece = Index{1} << 19;
  using L = cpu::detail::Lanes<float>;
  const detail::Storage storage(Cpu::allocator(), kFloats * Index{sizeof(float)});
  auto* const numbers = static_cast<float*>(storage.data());
  std::fill_n(numbers, kFloats, 1.0F);
  double best = 1e9;
  for (const Index streams : {1, 2, 4, 8}) {
    const auto read_piece = [=](Index piece) {
      const Index length = kPiece / streams;
      L::R even = 0, odd = 0;
      for (const float* at = numbers + piece * kPiece; at < numbers + piece * kPiece + length; at += 2 * L::kSize) {
        for (Index stream = 0; stream < streams; ++stream) {
          even += L::load(at + stream * length);
          odd += L::load(at + stream * length + L::kSize);
        }
      }
      [[maybe_unused]] const volatile float kept = L::sum(even + odd);
    };
    best = std::min(best, best_seconds(seconds / 4, [&] { cpu::parallel_for(kFloats / kPiece, read_piece); }));
  }
  return 1e-9 * static_cast<double>(storage.bytes()) / best;
}

}  // namespace gradus::apps
