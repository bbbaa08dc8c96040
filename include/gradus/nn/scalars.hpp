#pragma once

// Collects the named numbers that layers report, such as a router's entropy. They stay on the device, so a replayed
// step reports them too.

#include <string>
#include <utility>
#include <vector>

#include "gradus/ops/creation.hpp"

namespace gradus {
namespace detail {

template <std::floating_point P>
struct AddToMean {
  P* sum_and_count;
  const P* value;

  GRADUS_HOST_DEVICE void operator()(Index /*only*/) const {
    sum_and_count[0] += *value;
    sum_and_count[1] += 1;
  }
};

}  // namespace detail

namespace nn {

using NamedNumbers = std::vector<std::pair<std::string, double>>;

/// The mean of each name's reports. train::Trainer keeps one; in a loop of your own, wrap the passes in `collect`.
template <std::floating_point P = float, Device D = Cpu>
class Scalars {
 public:
  /// Forgets earlier reports, and takes those of this thread during `passes()`.
  void collect(detail::FunctionRef<> passes) {
    for (const auto& entry : totals_) entry.second.fill_(0);
    struct Restore {
      Scalars* before;
      ~Restore() { active() = before; }
    } const restore{std::exchange(active(), this)};
    passes();
  }

  /// In the order of their first reports. It waits for the device.
  NamedNumbers means() const {
    NamedNumbers all;
    for (const auto& [name, total] : totals_) {
      const std::vector<P> values = total.to_vector();
      if (values[1] > 0) all.emplace_back(name, static_cast<double>(values[0]) / values[1]);
    }
    return all;
  }

  /// Null unless reports are wanted. They are not while `recompute` repeats a pass.
  static Scalars* current() { return detail::is_in_backward() ? nullptr : active(); }

  [[gnu::noinline]] void add(const std::string& name, const Tensor<P, D>& value) {
    require(value.numel() == 1, "report", "'{}' must have one element; got {}", name, value.shape());
    auto found =
        std::find_if(totals_.begin(), totals_.end(), [&](const auto& entry) { return entry.first == name; });
    if (found == totals_.end()) {
      require_usable(name);
      found = totals_.emplace(totals_.end(), name, zeros<P, D>({2}));
    }
    // Past `mutable_data`, since `recompute` would take the write for a side effect.
    D::for_each(
        1, 1,
        detail::AddToMean<P>{static_cast<P*>(detail::Internals::storage(found->second)->data()), value.data()});
  }

 private:
  static Scalars*& active() {
    thread_local Scalars* scalars = nullptr;
    return scalars;
  }

  static void require_usable(const std::string& name) {
    const bool is_plain = std::none_of(name.begin(), name.end(),
                                       [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; });
    const bool is_taken =
        name == "step" || name == "loss" || name == "lr" || name == "grad_norm" || name == "val_loss";
    require(!name.empty() && is_plain && !is_taken, "report",
            "a name must be printable ASCII without quotes or backslashes, and not one of the run's own metrics; "
            "got '{}'",
            name);
  }

  std::vector<std::pair<std::string, Tensor<P, D>>> totals_;
};

}  // namespace nn
}  // namespace gradus
