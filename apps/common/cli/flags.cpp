#include "common/cli/flags.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "common/cli/progress.hpp"
#include "common/cli/toml.hpp"
#include "gradus/core/error.hpp"

namespace gradus::apps {

namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Turns one flag's text into its variable's type.
struct Converter {
  const Flag& flag;
  const std::string &text, &prefix;

  [[noreturn]] void reject(const std::string& rule) const {
    fail("flags", "{}--{} must be {}; got '{}'", prefix, flag.name, rule, text);
  }

  void check_range(bool is_number, double value, const char* kind) const {
    if (is_number && value >= flag.least && value <= flag.most) return;
    reject(flag.most < 1e15 ? fmt::format("{} from {} to {}", kind, flag.least, flag.most)
                            : fmt::format("{} of at least {}", kind, flag.least));
  }

  void into(bool& value) const {
    if (text != "true" && text != "false") reject("true or false");
    value = text == "true";
  }

  void into(Index& value) const {
    value = 0;
    if (flag.takes_auto && text == "auto") return;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    check_range(problem == std::errc{} && end == text.data() + text.size(), static_cast<double>(value),
                "a whole number");
  }

  void into(double& value) const {
    char* end = nullptr;
    value = std::strtod(text.c_str(), &end);
    check_range(!text.empty() && *end == '\0', value, "a number");
  }

  void into(std::string& value) const {
    value = text;
    if (flag.choices.empty() || std::count(flag.choices.begin(), flag.choices.end(), text) > 0) return;
    std::string list;
    for (const std::string& choice : flag.choices) list += (list.empty() ? "" : ", ") + choice;
    reject("one of " + list);
  }

  template <std::default_initializable Value>
  void into(std::optional<Value>& value) const {
    into(value.emplace());
  }

  void into(std::vector<std::string>& list) const { into(list.emplace_back()); }
};

}  // namespace

Flag& Flag::range(double low, double high) {
  least = low;
  most = high;
  return *this;
}

Flag& Flag::omit_default() {
  omits_default = true;
  return *this;
}

Flag& Flag::one_of(std::vector<std::string> values) {
  choices = std::move(values);
  return *this;
}

void Flag::set(const std::vector<std::string>& values, const std::string& prefix) {
  auto* const* list = std::get_if<std::vector<std::string>*>(&target);
  require(list != nullptr || values.size() == 1, "flags", "{}--{} takes one value; got {}", prefix, name,
          values.size());
  if (list != nullptr) (*list)->clear();
  for (const std::string& text : values) {
    std::visit([&](auto* variable) { Converter{*this, text, prefix}.into(*variable); }, target);
  }
  is_given = values != std::vector<std::string>{"auto"} || choices.empty();  // "auto" leaves the choice open.
}

std::optional<std::string> Flag::to_toml() const {
  using Text = std::optional<std::string>;
  if (takes_auto && *std::get<Index*>(target) == 0) return toml_string("auto");
  const Overloaded plain{[](const std::string& text) { return toml_string(text); },
                         [](std::integral auto number) { return fmt::format("{}", number); },
                         [](double number) { return fmt::format("{}", number); }};
  const Overloaded any{
      [&](const auto* value) -> Text { return plain(*value); },
      [&]<class Value>(const std::optional<Value>* value) { return *value ? Text(plain(**value)) : Text(); },
      [&](const std::vector<std::string>* list) {
        std::string text;
        for (const std::string& item : *list) text += (text.empty() ? "" : ", ") + plain(item);
        return list->empty() ? Text() : Text("[" + text + "]");
      }};
  return std::visit([&](const auto* variable) { return any(variable); }, target);
}

Flags::Flags(std::string program, std::string summary, std::string examples)
    : program_(std::move(program)), summary_(std::move(summary)), examples_(std::move(examples)) {}

Flag& Flags::add(std::string name, Flag::Target target, std::string help) {
  Flag& flag = flags_.emplace_back(Flag{std::move(name), target, std::move(help), group_});
  flag.usual = flag.to_toml();
  return flag;
}

void Flags::apply(const Settings& settings, const std::string& origin) {
  for (const auto& setting : settings) {
    const auto flag =
        std::find_if(flags_.begin(), flags_.end(), [&](const Flag& known) { return known.name == setting.first; });
    require(flag != flags_.end(), "flags", "{}: {} has no setting called '{}'; see --help", origin, program_,
            setting.first);
    if (flag->is_given) continue;
    flag->set(setting.second, origin.empty() ? "" : origin + ": ");
    flag->origin = origin;
  }
}

void Flags::note_unused(const std::vector<std::string>& names, const std::string& where) const {
  for (const std::string& name : names) {
    const Flag& flag = find(name);
    if (flag.is_given && flag.to_toml() != flag.usual && !flag.is_from_preset()) {
      note(fmt::format("--{} has no effect {}", name, where));
    }
  }
}

void Flags::reopen_preset(const std::string& name) {
  for (Flag& flag : flags_) {
    if (flag.name == name && flag.is_from_preset()) flag.is_given = false;
  }
}

const Flag& Flags::find(const std::string& name) const {
  for (const Flag& flag : flags_) {
    if (flag.name == name) return flag;
  }
  fail("flags", "{} has no flag --{}", program_, name);
}

}  // namespace gradus::apps
