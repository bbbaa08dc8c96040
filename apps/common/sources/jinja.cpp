#include "common/sources/jinja.hpp"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <optional>

#ifdef GRADUS_WITH_MINJA
#include <minja/minja.hpp>
#endif

namespace gradus::apps {

namespace {

void send_text(int socket, const std::string& text) {
  const std::string all = fmt::format("{:020}{}", text.size(), text);
  for (std::string_view left = all; !left.empty();) {
    const auto count = send(socket, left.data(), left.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    left.remove_prefix(static_cast<std::size_t>(std::max<Index>(count, 0)));
  }
}

/// Nothing, once the other process has ended.
std::optional<std::string> receive_text(int socket) {
  const auto receive = [socket](std::size_t size) -> std::optional<std::string> {
    std::string text(size, '\0');
    for (std::size_t done = 0; done < size;) {
      const auto count = recv(socket, &text[done], size - done, 0);
      if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
      done += static_cast<std::size_t>(std::max<Index>(count, 0));
    }
    return text;
  };
  const auto size = receive(20);
  return size ? receive(std::stoull(*size)) : std::nullopt;
}

#ifdef GRADUS_WITH_MINJA

/// Python's str.strip(). minja's knows only four of these spaces.
std::string stripped(std::string_view text) {
  static constexpr std::array<std::string_view, 29> kSpaces{
      " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
      "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
      "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

std::shared_ptr<minja::Context> functions(const std::tm& now) {
  auto all = minja::Context::builtins();
  const auto add = [&](const char* name, const std::function<std::string(const std::string&)>& function) {
    all->set(name,
             minja::simple_function(name, {"text"}, [function](const auto& /*context*/, minja::Value& arguments) {
               return arguments.at("text").is_null() ? minja::Value("")
                                                     : minja::Value(function(arguments.at("text").to_str()));
             }));
  };
  add("trim", stripped);
  add("strftime_now", [now](const std::string& format) {
    return (std::ostringstream() << std::put_time(&now, format.c_str())).str();
  });
  return all;
}

void limit_memory() {
  std::size_t pages = 0;  // What the parent had mapped counts too.
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t most = pages * static_cast<std::size_t>(getpagesize()) + Jinja::kMostMemory;
  const rlimit memory{most, most}, core{0, 0};
  setrlimit(RLIMIT_AS, &memory);
  setrlimit(RLIMIT_CORE, &core);
}

/// Answers each request with "+" and the text, or with "-" and an error.
[[noreturn]] void serve(int socket, const std::string& source, const std::tm& now) {
  limit_memory();
  for (const int ending : {SIGPROF, SIGSEGV, SIGABRT}) std::ignore = std::signal(ending, SIG_DFL);
  std::ignore = std::signal(SIGINT, SIG_IGN);
  const auto builtins = functions(now);
  std::shared_ptr<minja::TemplateNode> parsed;
  while (const auto request = receive_text(socket)) {
    const itimerval limit{{}, {Jinja::kMostSeconds, 0}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    try {
      if (!parsed)
        parsed = minja::Parser::parse(source,
                                      {.trim_blocks = true, .lstrip_blocks = true, .keep_trailing_newline = false});
      const std::string text = parsed->render(minja::Context::make(minja::Value(json::parse(*request)), builtins));
      if (text.size() > 4 * request->size() + Jinja::kMostAdded) break;
      send_text(socket, "+" + text);
    } catch (const std::exception& error) {
      if (std::string_view(error.what()).starts_with("std::bad_alloc")) break;
      send_text(socket, "-" + std::string(error.what()).substr(0, 300));
    }
  }
  _exit(0);
}

#endif

}  // namespace

Jinja::Jinja([[maybe_unused]] const std::string& source, [[maybe_unused]] const std::tm& now) {
#ifdef GRADUS_WITH_MINJA
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0 || (child_ = fork()) < 0)
    fail("chat", "cannot start a process for the chat template: {}", detail::last_system_error());
  close(ends[child_ == 0 ? 0 : 1]);
  if (child_ == 0) serve(ends[1], source, now);
  socket_ = ends[0];
#else
  fail("chat",
       "this is a chat model or a conversation, and its template needs minja, which this build lacks; install "
       "libminja-dev, or run CMake with -DMINJA_INCLUDE_DIR=the folder that has minja/minja.hpp");
#endif
}

Jinja::~Jinja() {
  close(socket_);
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

std::string Jinja::render(const detail::Json& variables) const {
  send_text(socket_, variables.dump());
  const std::optional<std::string> reply = receive_text(socket_);
  if (!reply) {
    fail("chat",
         "the chat template went past a limit: {} s, {} MB of memory, the stack, or {} MB of text of its own",
         kMostSeconds, kMostMemory / 1'000'000, kMostAdded / 1'000'000);
  }
  if (reply->starts_with('-'))
    fail("chat", "the chat template says: {}",
         reply->substr(1, std::min(reply->find(" at row "), reply->find('\n')) - 1));
  return reply->substr(1);
}

}  // namespace gradus::apps
