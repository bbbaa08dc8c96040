#include "common/hub/hub_settings.hpp"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "common/cli/progress.hpp"
#include "common/hub/hub_text.hpp"

namespace gradus::apps {

namespace {

bool is_switched_on(const char* name) {
  const std::string value = lower_case(environment_variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Index seconds_in(const char* name, Index fallback) {
  const std::string text = trimmed(environment_variable(name, "0"));
  int seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  require(error == std::errc() && end == text.data() + text.size() && seconds >= 0, "hub",
          "{} must be a whole number of seconds; got '{}'", name, text);
  return seconds > 0 ? std::min(seconds, 86'400) : fallback;
}

/// Python's os.path.expanduser.
std::string expand_user(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  std::string home = user.empty() ? environment_variable("HOME") : "";
  if (home.empty()) {
    const passwd* account = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
    if (account == nullptr) return path;
    home = account->pw_dir;
  }
  return home + path.substr(end);
}

/// Python's os.path.expandvars: $NAME and ${NAME}. An unknown name stays as it is written.
std::string expand_variables(std::string path) {
  for (std::size_t start = 0; (start = path.find('$', start)) != std::string::npos;) {
    const bool has_braces = path[start + 1] == '{' && path.find('}', start) != std::string::npos;
    std::size_t end = has_braces ? path.find('}', start) + 1 : start + 1;
    while (!has_braces && is_alphanumeric_or("_", path[end])) ++end;
    const std::string written = path.substr(start, end - start);
    const char* value =
        std::getenv((has_braces ? written.substr(2, written.size() - 3) : written.substr(1)).c_str());
    const std::string replacement = value != nullptr ? value : written;
    path.replace(start, written.size(), replacement);
    start += replacement.size();
  }
  return path;
}

io::Path path_in(const char* name, const io::Path& fallback) {
  return expand_variables(expand_user(environment_variable(name, fallback.string())));
}

std::string clean_token(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '\r' || letter == '\n'; });
  return trimmed(text);
}

/// The file may be a pipe. Public repositories need no token, so an unreadable file is no error.
std::string token_in_file(const io::Path& path) {
  std::error_code ignored;
  if (status(path, ignored).type() == std::filesystem::file_type::not_found) return "";
  try {
    const auto file = detail::File::for_reading(path);
    std::string text;
    std::array<char, 4096> piece{};
    while (const std::size_t count = file.read(piece.data(), piece.size())) {
      text.append(piece.data(), count);
      if (text.size() > 16 * piece.size()) detail::reject_file(path, "it is too long for a token");
    }
    return clean_token(text);
  } catch (const Error& error) {
    note(fmt::format("Going on without a Hugging Face token: {}", error.reason()));
    return "";
  }
}

void find_token(HubSettings& settings, const io::Path& home) {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    settings.token_hint = "HF_HUB_DISABLE_IMPLICIT_TOKEN keeps the token from being sent";
    return;
  }
  std::string source = environment_variable("HF_TOKEN").empty() ? "HUGGING_FACE_HUB_TOKEN" : "HF_TOKEN";
  settings.token = clean_token(environment_variable(source.c_str()));
  if (settings.token.empty()) {
    source = path_in("HF_TOKEN_PATH", home / "token").string();
    settings.token = token_in_file(source);
  }
  settings.token_hint = settings.token.empty() ? "set HF_TOKEN if it is private or gated"
                                               : "check that the token in " + source + " has access";
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  settings.endpoint = environment_variable("HF_ENDPOINT", "https://huggingface.co");
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);

  const io::Path home = path_in("HF_HOME", environment_variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  settings.cache = absolute(path_in("HF_HUB_CACHE", environment_variable("HUGGINGFACE_HUB_CACHE", home / "hub")));
  find_token(settings, home);

  const char* offline = environment_variable("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  if (is_switched_on(offline)) settings.offline_variable = offline;
  settings.lookup_timeout = seconds_in("HF_HUB_ETAG_TIMEOUT", settings.lookup_timeout);
  settings.download_timeout = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout);
  settings.makes_symlinks = !is_switched_on("HF_HUB_DISABLE_SYMLINKS");
  settings.uses_shared_blobs =
      !is_switched_on("HF_HUB_DISABLE_SHARED_BLOBS") && !is_switched_on("HF_HUB_DISABLE_XET");
  settings.shows_progress = !is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS");
  return settings;
}

}  // namespace gradus::apps
