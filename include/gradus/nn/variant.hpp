#pragma once

// A layer variant's name and options, parsed from text.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus::nn {

/// An option that a variant declares.
struct Option {
  std::string name;
  std::string value;  ///< The default
  std::string help{};
  bool omit_default = false;  ///< A config lists it only when it is set, so that adding it changes no older config.
  std::string implies{};      ///< "key=value": giving this option changes that one's default.
  /// If there are any, the option's value names one, whose options become defaults. A config lists those in its
  /// place.
  std::vector<std::pair<std::string, std::string>> presets{};
};

/// A variant's name and options, written "name:key=value:key=value".
class Variant {
 public:
  explicit Variant(std::string_view text) : name_(next_field(text)) {
    while (!text.empty()) {
      const std::string_view field = next_field(text);
      const std::size_t equals = field.find('=');
      require(equals != std::string_view::npos && equals > 0, name_, "an option is written key=value; got '{}'",
              field);
      const std::string key(field.substr(0, equals));
      require(find(key) == nullptr, name_, "the option {} is given twice", key);
      options_.push_back({key, std::string(field.substr(equals + 1))});
    }
  }

  const std::string& name() const { return name_; }
  const std::vector<Option>& options() const { return options_; }

  /// The block that the layer is built for, from 0.
  Index layer() const { return layer_; }
  Variant in_layer(Index layer) const {
    Variant copy = *this;
    copy.layer_ = layer;
    return copy;
  }

  std::string to_string() const {
    std::string text = name_;
    for (const Option& option : options_) {
      if (!option.omit_default) text.append(":").append(option.name).append("=").append(option.value);
    }
    return text;
  }

  /// With every declared option present, in the declared order. Any other is an error.
  Variant completed(std::vector<Option> declared) const {
    Variant full(name_);
    full.options_ = std::move(declared);
    for (const Option& given : options_) {
      if (full.find(given.name) != nullptr) continue;
      for (Option& option : full.options_) option.omit_default = false;
      fail(name_, "{} has no option '{}'; with its defaults it reads {}", name_, given.name, full.to_string());
    }
    Variant implied = *this;
    for (const Option& option : full.options_) {
      if (!option.presets.empty()) implied = implied.with_preset(option);
    }
    for (const Option& option : full.options_) {
      if (find(option.name) != nullptr) implied = implied.with_defaults(option.implies);
    }
    for (Option& option : full.options_) {
      const Option* given = implied.find(option.name);
      if (given == nullptr || given->value == option.value || !option.presets.empty()) continue;
      option.value = given->value;
      option.omit_default = false;
    }
    return full;
  }

  /// With those of `defaults`, written as a variant's options are, that it does not have.
  Variant with_defaults(std::string_view defaults) const {
    Variant full = *this;
    const Variant others(":" + std::string(defaults));
    for (const Option& option : others.options_) {
      if (find(option.name) == nullptr) full.options_.push_back(option);
    }
    return full;
  }

  const std::string& text(std::string_view key) const {
    const Option* option = find(key);
    if (option == nullptr) fail(name_, "the option '{}' was not declared", key);
    return option->value;
  }

  const std::string& choice(std::string_view key, std::initializer_list<std::string_view> allowed) const {
    if (std::find(allowed.begin(), allowed.end(), text(key)) != allowed.end()) return text(key);
    std::string list;
    for (const std::string_view value : allowed) list.append(list.empty() ? "" : ", ").append(value);
    fail(name_, "{} must be one of {}; got '{}'", key, list, text(key));
  }

  Index integer(std::string_view key, Index least, Index most) const {
    const std::string& digits = text(key);
    Index value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc{} && end == digits.data() + digits.size() && value >= least && value <= most, name_,
            "{} must be a whole number in [{}, {}]; got '{}'", key, least, most, digits);
    return value;
  }

  double number(std::string_view key, double least, double most) const {
    std::istringstream stream(text(key));
    stream.imbue(std::locale::classic());  // The host program's locale may write 0,75.
    double value = 0;
    require(!(stream >> value).fail() && stream.eof() && value >= least && value <= most, name_,
            "{} must be a number in [{}, {}]; got '{}'", key, least, most, text(key));
    return value;
  }

 private:
  Variant with_preset(const Option& declared) const {
    const Option* given = find(declared.name);
    if (given == nullptr || given->value == declared.value) return *this;
    std::string list;
    for (const auto& [name, options] : declared.presets) {
      if (name == given->value) return with_defaults(options);
      list.append(list.empty() ? "" : ", ").append(name);
    }
    fail(name_, "{} must be one of {}; got '{}'", declared.name, list, given->value);
  }

  static std::string_view next_field(std::string_view& text) {
    const std::string_view field = text.substr(0, text.find(':'));
    text.remove_prefix(std::min(text.size(), field.size() + 1));
    return field;
  }

  const Option* find(std::string_view key) const {
    const auto found =
        std::find_if(options_.begin(), options_.end(), [&](const Option& option) { return option.name == key; });
    return found == options_.end() ? nullptr : &*found;
  }

  std::string name_;
  std::vector<Option> options_;
  Index layer_ = 0;
};

}  // namespace gradus::nn
