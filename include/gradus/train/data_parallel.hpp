#pragma once

// Data parallelism: each process computes the gradients of its own batches, and they are summed before the step.

#include <optional>

#include "gradus/core/function_ref.hpp"
#include "gradus/io/checksum.hpp"
#include "gradus/nn/module.hpp"
#include "gradus/train/parallel/gradient_buckets.hpp"
#include "gradus/train/parallel/shards.hpp"

namespace gradus::detail {

/// The counters of a model's random layers, such as dropout.
template <std::floating_point P, Device D>
std::vector<Tensor<Index, D>> dropout_counters(const nn::ModuleOf<P, D>& model) {
  std::vector<Tensor<Index, D>> counters;
  for (const auto& entry : model.state()) {
    if (entry.name.ends_with(".counter") && entry.value.index() == 1) counters.push_back(std::get<1>(entry.value));
  }
  return counters;
}

}  // namespace gradus::detail

namespace gradus::train {

/// Lets several processes share each update of a model that they all hold. Every one runs the same number of
/// passes, on its own data, and the result is what one process would get from all the passes in turn, dropout
/// included. In a process on its own it does nothing.
template <Device D = Cpu, std::floating_point P = float>
class DataParallel {
 public:
  DataParallel(const nn::ModuleOf<P, D>& model, Processes& processes,
               Index bucket_bytes = Index{D::kIsHost ? 2 : 25} << 20)
      : parameters_(model.parameters()), processes_(processes) {
    if (processes.count == 1) return;
    std::erase_if(parameters_, [](const auto& parameter) { return parameter.is_frozen; });
    if constexpr (std::same_as<P, float>) buckets_.emplace(parameters_, processes, bucket_bytes);
    require(buckets_.has_value(), "data_parallel", "several processes need parameters in float; got {}",
            type_name<P>());
    for (const auto& counter : detail::dropout_counters(model)) counters_.push_back({counter});
  }

  /// Starts an update. `forward` is one pass; it runs once in all, to show how many random numbers a pass draws.
  void begin(Index passes, detail::FunctionRef<> forward) {
    if (!counters_.empty() && !std::exchange(has_counted_draws_, true)) count_draws(forward);
    passes_ = passes;
    skip_draws_of(processes_.rank);
  }

  /// From here on, each gradient is sent as soon as backward has completed it.
  void before_last_backward() {
    if (buckets_) buckets_->listen();
  }

  /// Waits for the summed gradients, and sums `loss` too.
  void finish(const Tensor<P, D>& loss) {
    if (!buckets_) return;
    buckets_->finish();
    loss.fill_(processes_.sum({loss.item()}).front());
    skip_draws_of(processes_.count - 1 - processes_.rank);
  }

  /// After a step in which each process has updated its own share.
  void exchange_weights(const detail::Shards<P, D>& shards) {
    if constexpr (std::same_as<P, float>) {
      if (buckets_) shards.exchange_weights(buckets_->transport());
    }
  }

  /// The leader's names, each with its mean over the processes that have it.
  nn::NamedNumbers average(const nn::NamedNumbers& own) const {
    if (!buckets_) return own;
    std::string lines;
    for (const auto& entry : own) lines += entry.first + '\n';
    lines = processes_.broadcast(lines);
    nn::NamedNumbers all;
    std::vector<double> totals;  // A sum and a count for each
    for (std::size_t start = 0; start < lines.size(); start += all.back().first.size() + 1) {
      const std::string& name = all.emplace_back(lines.substr(start, lines.find('\n', start) - start), 0).first;
      const auto found = std::ranges::find(own, name, &nn::NamedNumbers::value_type::first);
      totals.insert(totals.end(), {found == own.end() ? 0 : found->second, found == own.end() ? 0.0 : 1.0});
    }
    if (!all.empty()) totals = processes_.sum(totals);
    for (std::size_t i = 0; i < all.size(); ++i) all[i].second = totals[2 * i] / totals[2 * i + 1];
    return all;
  }

  /// Whether all processes still have the same weights and masks, bit for bit. Different CPUs may round
  /// differently.
  bool is_in_step() const {
    if (!buckets_) return true;
    detail::Checksum sum;
    const auto add = [&sum](const std::vector<P>& values) {
      sum.add({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(P)});
    };
    for (const auto& parameter : parameters_) {
      add(parameter.value.to_vector());
      if (parameter.live.defined()) add(parameter.live.to_vector());
    }
    return processes_.agree_on(sum.to_string());
  }

 private:
  struct Counter {
    Tensor<Index, D> value;
    Index draws_in_pass = 0;
  };

  void count_draws(detail::FunctionRef<> forward) {
    for (Counter& counter : counters_) counter.draws_in_pass = -counter.value.item();
    forward();
    for (Counter& counter : counters_) {
      counter.draws_in_pass += counter.value.item();
      counter.value.fill_(counter.value.item() - counter.draws_in_pass);
    }
  }

  void skip_draws_of(Index processes) const {
    for (const Counter& counter : counters_)
      counter.value.fill_(counter.value.item() + processes * passes_ * counter.draws_in_pass);
  }

  nn::Parameters<P, D> parameters_;
  Processes& processes_;
  std::optional<detail::GradientBuckets<D>> buckets_;
  std::vector<Counter> counters_;
  Index passes_ = 0;
  bool has_counted_draws_ = false;
};

}  // namespace gradus::train
