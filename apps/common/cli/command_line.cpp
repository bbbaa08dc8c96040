// Flags::parse, in a file of its own because CLI11 is slow to compile.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cctype>

#include "common/cli/flags.hpp"
#include "common/cli/stored_config.hpp"
#include "common/cli/toml.hpp"
#include "gradus/core/error.hpp"

namespace gradus::apps {

namespace {

std::string value_name(const Flag& flag) {
  std::string list;
  for (const std::string& choice : flag.choices) list += (list.empty() ? "" : "|") + choice;
  if (!list.empty()) return list;
  const auto holds = [&]<class Value>(Value /*sample*/) {
    return std::holds_alternative<Value*>(flag.target) ||
           std::holds_alternative<std::optional<Value>*>(flag.target);
  };
  if (holds(Index{})) return "N";
  return holds(double{}) ? "X" : "TEXT";
}

void declare(CLI::App& app, Flag& flag) {
  if (std::holds_alternative<bool*>(flag.target)) {
    app.add_flag_function(
           "--" + flag.name, [&flag](std::int64_t count) { flag.set({count > 0 ? "true" : "false"}, ""); },
           flag.help)
        ->group(flag.group);
    return;
  }
  const bool is_positional = std::isupper(flag.name.front()) != 0;
  const std::string usual = flag.usual.value_or("\"\"");
  const CLI::callback_t store = [&flag](const CLI::results_t& values) {
    flag.set(values, "");
    return true;
  };
  CLI::Option* option =
      app.add_option((is_positional ? "" : "--") + flag.name, store,
                     usual == "\"\"" || usual == "0" ? flag.help : flag.help + " [" + usual + "]");
  option->type_name(is_positional ? "" : value_name(flag));
  if (!is_positional) option->group(flag.group);
  if (std::holds_alternative<std::vector<std::string>*>(flag.target)) {
    option->expected(1, -1)->allow_extra_args()->take_all()->type_name(
        is_positional ? "" : (flag.omits_default ? "NAME" : "PATH"));
  } else {
    option->take_last();
  }
}

}  // namespace

void Flags::parse(int count, const char* const* arguments) {
  CLI::App app(summary_, program_);
  app.footer("Examples:\n" + examples_);
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", program_ + " (Gradus) " GRADUS_VERSION);
  std::string config;
  app.add_option("--config", config, "Read settings from a TOML file; the command line wins")
      ->type_name("FILE.toml");
  for (Flag& flag : flags_) declare(app, flag);
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& request) {
    throw Exit{app.exit(request)};
  } catch (const CLI::ParseError& error) {
    fail("flags", "{}; see --help", error.what());
  }
  if (app.count("--config") == 0) return;
  Settings settings = read_config(config, false);
  if (settings.contains("data-rules") && given("data")) settings.erase("data-rules");  // They were for other data.
  apply(settings, config);
}

}  // namespace gradus::apps
