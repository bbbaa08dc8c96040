#pragma once

// Attention from one query, as in generation. A block takes one head of one sequence, and reads only the keys that
// the query sees, whose range it finds on the device.

#include "gradus/backend/cuda/memory.hpp"
#include "gradus/backend/cuda/thread_team.hpp"
#include "gradus/backend/problems.hpp"

namespace gradus::cuda::detail {

template <Floating T>
GRADUS_KERNEL single_query_kernel(const GRADUS_IN_PLACE gradus::detail::AttentionProblem<T> p, float* all_scores) {
  constexpr int kLanes = kLanesFor<T>;
  using R = Pack<float, kLanes>;
  const ThreadTeam<float, 4> team{thread_in_block(), kBlock};
  const auto packs = static_cast<int>(p.value_dim / kLanes), groups = kBlock / packs, group = team.member / packs;
  auto* const partial_sums = static_cast<float*>(shared_row());  // [groups, value_dim]
  for (Index task = block_in_grid(); task < p.batch * p.heads; task += blocks_in_grid()) {
    const Index batch = task / p.heads, head = task % p.heads, kv_head = head / (p.heads / p.kv_heads);
    const Index first = p.visible(batch, 0).first, keys = p.visible(batch, 0).size();
    float* const scores = all_scores + task * round_up(p.keys, 4);
    for (Index key = team.member; key < keys; key += kBlock) {
      R products = 0;
      for (Index i = 0; i < p.head_dim; i += kLanes)
        products += load_pack<float, kLanes>(p.q.at(batch, head, 0) + i) *
                    load_pack<float, kLanes>(p.k.at(batch, kv_head, first + key) + i);
      store_number(scores + key, fold(0.0F, products, Add{}) * p.scale);
    }
    sync_block();
    const gradus::detail::ExpSum<float> total = team.exp_sum(scores, keys);

    // A group of threads spans one value, and the groups take the keys in turn.
    R sums = 0;
    for (Index key = group; group < groups && key < keys; key += groups)
      sums += load_pack<float, kLanes>(p.v.at(batch, kv_head, first + key) + team.member % packs * kLanes) *
              exp(load_number<float>(scores + key) - total.shift);
    for (int lane = 0; lane < kLanes; ++lane) partial_sums[team.member * kLanes + lane] = sums.lanes[lane];
    sync_block();
    for (Index column = team.member; column < p.value_dim; column += kBlock) {
      float sum = 0;
      for (int other = 0; other < groups; ++other) sum += partial_sums[other * p.value_dim + column];
      store_number(p.out.at(batch, head, 0) + column, total.sum == 0 ? 0 : sum / total.sum);
    }
    if (team.is_first())
      p.log_sum[task] = gradus::detail::LogSum<float>::of(total.shift, total.sum, log(total.sum));
    sync_block();
  }
}

/// False, with nothing done, unless it is a plain forward pass for one query, whose rows are whole, aligned packs.
template <Floating T>
bool try_single_query(const gradus::detail::AttentionProblem<T>& p) {
  if constexpr (std::same_as<Wide<T>, float>) {
    constexpr int kLanes = kLanesFor<T>;
    const auto is_aligned = [](const gradus::detail::Heads<const T>& x) {
      return StoredPack<T, kLanes>::misalignment(x.data) == 0 &&
             (x.batch_stride | x.head_stride | x.time_stride) % kLanes == 0;
    };
    const bool is_plain = !p.is_training && p.bias.data == nullptr && p.dropout.probability == 0 && p.softcap == 0;
    const bool fits = (p.head_dim | p.value_dim) % kLanes == 0 && p.value_dim > 0 && p.value_dim <= kBlock * kLanes;
    if (p.queries != 1 || !is_plain || !fits || !is_aligned(p.q) || !is_aligned(p.k) || !is_aligned(p.v))
      return false;
    const Buffer<float> scores(p.batch * p.heads * round_up(p.keys, 4));
    launch(single_query_kernel<T>, p.batch * p.heads, {kBlock, kBlock * kLanes * Index{sizeof(float)}}, p,
           scores.data());
    return true;
  }
  return false;
}

}  // namespace gradus::cuda::detail
