#pragma once

// Typed flags, each bound to a variable and set from the command line, a TOML file or a preset.

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::apps {

/// Settings by flag name, without the dashes. A list has several values.
using Settings = std::map<std::string, std::vector<std::string>>;

/// Ends a program early, as after --help.
struct Exit {
  int status;
};

/// One setting of a program, bound to the variable that holds it. The variable's first value is the default.
struct Flag {
  using Target = std::variant<bool*, Index*, double*, std::string*, std::optional<Index>*, std::optional<double>*,
                              std::optional<std::string>*, std::vector<std::string>*>;

  std::string name;  // In capitals for a positional argument
  Target target;
  std::string help, group;
  double least = 0, most = 1e15;
  std::vector<std::string> choices{};
  bool takes_auto = false;     // Whether a number may be "auto", which stores 0
  bool omits_default = false;  // From config.toml
  bool is_given = false;
  std::string origin{};                // The file or preset that gave the value; empty for the command line
  std::optional<std::string> usual{};  // The default, as TOML

  bool is_from_preset() const { return origin.starts_with("the preset"); }

  Flag& range(double low, double high = 1e15);
  Flag& omit_default();
  Flag& one_of(std::vector<std::string> values);

  /// `prefix` starts the message if the values are bad.
  void set(const std::vector<std::string>& values, const std::string& prefix);

  /// The value as TOML; nothing if it is unset.
  std::optional<std::string> to_toml() const;
};

/// A program's command line. A flag takes its value from the first of these that has one: the command line, the
/// --config file, and then whatever the program applies, such as a preset.
class Flags {
 public:
  Flags(std::string program, std::string summary, std::string examples);

  /// The heading in --help for the flags that follow.
  void group(std::string heading) { group_ = std::move(heading); }
  Flag& add(std::string name, Flag::Target target, std::string help);

  void parse(int count, const char* const* arguments);

  /// Sets the flags that have no value yet.
  void apply(const Settings& settings, const std::string& origin);

  /// Tells the user if any of these flags is off its default, although it has no effect `where`.
  void note_unused(const std::vector<std::string>& names, const std::string& where) const;

  /// Lets a later `apply` set the flag again, if a preset gave its value.
  void reopen_preset(const std::string& name);

  bool given(const std::string& name) const { return find(name).is_given; }
  const Flag& find(const std::string& name) const;
  const std::vector<Flag>& all() const { return flags_; }

 private:
  std::string program_, summary_, examples_, group_ = "Options";
  std::vector<Flag> flags_;
};

}  // namespace gradus::apps
