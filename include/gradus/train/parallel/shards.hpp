#pragma once

// ZeRO stage 1 (Rajbhandari et al., 2020): each process keeps the optimiser's state for its own share of the
// weights, updates those, and sends them to the others. A checkpoint holds the whole state, as from one process.

#include <algorithm>
#include <vector>

#include "gradus/optim/optimizer.hpp"
#include "gradus/train/parallel/nccl.hpp"
#include "gradus/train/parallel/tensor_sums.hpp"

namespace gradus::detail {

template <std::floating_point P, Device D>
class Shards {
 public:
  /// Frees what is not this process's. The optimiser must outlive this, and gain no more groups.
  Shards(optim::Optimizer<P, D>& optimizer, train::Processes& processes) : processes_(processes) {
    for (auto& group : optimizer.groups_) {
      for (Slot<P, D>& slot : group.slots) shares_.push_back({&slot});
    }
    assign_owners();
    for (Share& share : shares_) keep_own_part(share);
    D::allocator().empty_cache();
  }

  /// After the optimiser's step.
  void exchange_weights(TensorSums<D>& transport) const requires std::same_as<P, float> {
    for (const Share& share : shares_) {
      for (const Part& part : share.parts)
        transport.start_broadcast(rows_of(share.slot->parameter.value.detach(), share, part), part.owner);
    }
    transport.finish();
  }

  /// What Optimizer::state would give in one process, on the host. All must call it, and only the leader gets it.
  nn::State<P, Cpu> gather() const {
    nn::State<P, Cpu> all;
    for (const Share& share : shares_) {
      const auto own = state_of(*share.slot);
      for (std::size_t i = 0; i < own.size(); ++i) {
        const auto* counter = std::get_if<1>(&own[i].value);
        if (counter != nullptr) {
          const Index steps = share.parts.front().owner == processes_.rank ? counter->item() : 0;
          all.push_back(
              {own[i].name, full<Index>({}, static_cast<Index>(processes_.sum({static_cast<double>(steps)})[0]))});
        } else {
          all.push_back({own[i].name, gather(share, share.shapes[i], std::get<0>(own[i].value))});
        }
      }
      if (!processes_.leads()) all.clear();
    }
    return all;
  }

  std::size_t entry_count() const {
    std::size_t count = 0;
    for (const Share& share : shares_) count += share.shapes.size();
    return count;
  }

  /// `read(name, tensor)` fills a tensor on the host with that entry of the whole state.
  template <class Read>
  void restore(Read read) const {
    for (const Share& share : shares_) {
      const auto own = state_of(*share.slot);
      for (std::size_t i = 0; i < own.size(); ++i) {
        if (own[i].value.index() == 1) read(own[i].name, std::get<1>(own[i].value));
        for (const Part& part : share.parts) {
          if (own[i].value.index() == 1 || part.owner != processes_.rank) continue;
          const auto whole = Tensor<P, Cpu>::empty(share.shapes[i]);
          read(own[i].name, whole);
          std::get<0>(own[i].value).copy_(to_device<D>(rows_of(whole, share, part)));
        }
      }
    }
  }

 private:
  struct Part {
    Index owner, first_row = 0, end_row = 0;
  };
  struct Share {
    Slot<P, D>* slot;
    std::vector<Part> parts{};    // One for a whole tensor
    std::vector<Shape> shapes{};  // Of the whole state's entries
  };

  template <Device Anywhere>
  static Tensor<P, Anywhere> rows_of(const Tensor<P, Anywhere>& whole, const Share& share, const Part& part) {
    return share.parts.size() == 1 ? whole : whole.slice(0, part.first_row, part.end_row);
  }

  static Index size_of(const Share& share) {
    Index size = 0;
    for (const auto& entry : state_of(*share.slot))
      size += std::visit([](const auto& tensor) { return tensor.numel(); }, entry.value);
    return size;
  }

  /// Adam's state of a large table is cut into rows. All else, Muon's matrices included, goes whole to the process
  /// that has least so far, the largest first.
  void assign_owners() {
    const Index count = processes_.count;
    std::vector<std::pair<Index, Share*>> by_size;
    Index total = 0;
    for (Share& share : shares_) total += by_size.emplace_back(size_of(share), &share).first;
    std::stable_sort(by_size.begin(), by_size.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    std::vector<Index> loads(static_cast<std::size_t>(count));
    for (const auto& [size, share] : by_size) {
      const auto& value = share->slot->parameter.value;
      const bool is_adam = share->slot->second.defined() && share->slot->steps.defined();
      if (is_adam && 4 * size * count > total && value.rank() > 0 && value.size(0) >= count) {
        for (Index rank = 0; rank < count; ++rank)
          share->parts.push_back({rank, value.size(0) * rank / count, value.size(0) * (rank + 1) / count});
        continue;
      }
      const auto least = std::min_element(loads.begin(), loads.end());
      *least += size;
      share->parts.push_back({least - loads.begin()});
    }
  }

  void keep_own_part(Share& share) const {
    Slot<P, D>& slot = *share.slot;
    for (const auto& entry : state_of(slot))
      share.shapes.push_back(std::visit([](const auto& tensor) { return tensor.shape(); }, entry.value));
    const Part& part = share.parts[share.parts.size() == 1 ? 0 : static_cast<std::size_t>(processes_.rank)];
    if (share.parts.size() == 1 && part.owner == processes_.rank) return;
    slot.own_rows = {part.first_row, part.end_row};
    const auto trim = [&](Tensor<P, D>& state) {
      if (state.defined())
        state = share.parts.size() == 1 ? Tensor<P, D>::empty({0}) : rows_of(state, share, part).clone();
    };
    trim(slot.first);
    trim(slot.second);
    std::for_each(slot.states.begin(), slot.states.end(), trim);
  }

  Tensor<P, Cpu> gather(const Share& share, const Shape& shape, const Tensor<P, D>& own) const {
    const auto whole = Tensor<P, Cpu>::empty(shape);
    for (const Part& part : share.parts) {
      const auto place = rows_of(whole, share, part);
      if (part.owner == processes_.rank) place.copy_(to_device<Cpu>(own));
      if constexpr (std::same_as<P, float>) processes_.start_broadcast(place.mutable_span(), part.owner);
    }
    processes_.finish_sums();
    return whole;
  }

  train::Processes& processes_;
  std::vector<Share> shares_;
};

}  // namespace gradus::detail
