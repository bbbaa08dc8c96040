#pragma once

// A user's optimisers by name, for train::Recipe and --optimizer.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "gradus/core/cache_mutex.hpp"
#include "gradus/optim/rule.hpp"

namespace gradus {
namespace detail {

/// The fields of a rule that a recipe sets. A rule lacks those that are unset.
struct RuleSettings {
  double lr = 0;
  std::optional<double> weight_decay{}, momentum{}, beta2{};
  Index states = 0;  // Numbers for each weight, to estimate memory
};

inline std::map<std::string, RuleSettings>& registered_rules() {
  static std::map<std::string, RuleSettings> defaults;
  return defaults;
}

inline std::optional<RuleSettings> rule_defaults(const std::string& name) {
  const std::lock_guard lock(cache_mutex());
  const auto found = registered_rules().find(name);
  return found == registered_rules().end() ? std::nullopt : std::optional(found->second);
}

template <std::floating_point P, Device D>
using AddGroup = std::function<void(optim::Optimizer<P, D>&, const nn::Parameters<P, D>&, RuleSettings)>;

template <std::floating_point P, Device D>
std::map<std::string, AddGroup<P, D>>& group_adders() {
  static std::map<std::string, AddGroup<P, D>> adders;
  return adders;
}

/// Calls action(field, setting) for each setting that the rule has a field for.
template <class UserRule, class Action>
void for_each_setting(UserRule& rule, RuleSettings& settings, [[maybe_unused]] Action action) {
  if constexpr (requires { rule.weight_decay; }) action(rule.weight_decay, settings.weight_decay);
  if constexpr (requires { rule.beta2; }) action(rule.beta2, settings.beta2);
  if constexpr (requires { rule.beta1; }) {
    action(rule.beta1, settings.momentum);
  } else if constexpr (requires { rule.momentum; }) {
    action(rule.momentum, settings.momentum);
  }
}

}  // namespace detail

namespace optim {

/// Makes a rule available by name, to models of type T on device D. A recipe sets its fields `lr`, `weight_decay`,
/// `beta1` or `momentum`, and `beta2`, where it has them. Their values here are the programs' defaults.
template <Floating T, Device D, class Rule>
requires ElementwiseRule<Rule> || TensorRule<Rule> void register_optimizer(const std::string& name, Rule rule) {
  require(!name.empty() && name != "muon" && name != "adamw" && name != "sgd", "register_optimizer",
          "the name must not be empty or that of a built-in optimiser; got '{}'", name);
  detail::RuleSettings defaults{.lr = rule.lr, .states = 2};
  if constexpr (ElementwiseRule<Rule>) defaults.states = Rule::kStates;
  detail::for_each_setting(rule, defaults, [](auto field, auto& setting) { setting = field; });
  const std::lock_guard lock(detail::cache_mutex());
  detail::registered_rules()[name] = defaults;
  detail::group_adders<Wide<T>, D>()[name] = [rule](auto& optimizer, const auto& parameters,
                                                    detail::RuleSettings settings) {
    Rule configured = rule;
    configured.lr = settings.lr;
    detail::for_each_setting(configured, settings,
                             [](auto& field, const auto& setting) { field = setting.value_or(field); });
    optimizer.add_group(parameters, configured);
  };
}

/// The built-in ones, and then the registered ones.
inline std::vector<std::string> optimizer_names() {
  std::vector<std::string> names{"muon", "adamw", "sgd"};
  const std::lock_guard lock(detail::cache_mutex());
  for (const auto& entry : detail::registered_rules()) names.push_back(entry.first);
  return names;
}

}  // namespace optim
}  // namespace gradus
