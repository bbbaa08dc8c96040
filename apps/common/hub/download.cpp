#include "common/hub/download.hpp"

#include <set>
#include <thread>

#include "common/cli/program.hpp"
#include "common/hub/file_hash.hpp"
#include "common/hub/http.hpp"
#include "common/hub/hub_text.hpp"
#include "gradus/io/atomic_file.hpp"

namespace gradus::apps {

namespace {

/// The number that follows `label`, or -1.
Index number_after(const std::string& text, std::string_view label = "") {
  const std::size_t start = text.find(label);
  if (start == std::string::npos || std::isdigit(static_cast<unsigned char>(text[start + label.size()])) == 0)
    return -1;
  return std::strtoll(text.c_str() + start + label.size(), nullptr, 10);
}

/// A server's message, without control characters and cut to 400 bytes.
std::string server_text(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isprint(letter) == 0; });
  return text.substr(0, 400);
}

/// The hub's own limit reads `RateLimit: "resolvers";r=0;t=55`: no requests remain for 55 s, rounded down.
std::optional<Index> requested_wait(const HttpResponse& response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  const Index reset = std::min<Index>(number_after(limit, ";t="), 1'000'000'000);
  if (response.status == 429 && number_after(limit, ";r=") == 0 && reset >= 0) return reset + 1;
  return response.retry_after;
}

std::string error_message(const HttpResponse& response) {
  if (!response.problem.empty()) return response.problem;
  std::string text = fmt::format("HTTP {}", response.status);
  const std::string message = server_text(response.header("x-error-message"));
  if (!message.empty()) text += ": " + message;
  if (const Index wait = requested_wait(response).value_or(0); wait > 0)
    text += ", which asks for a wait of " + duration_text(static_cast<double>(wait));
  return text;
}

/// Five retries, after 1, 2, 4, 8 and 8 s or after what the server asks for, within ten minutes in all.
class Backoff {
 public:
  Index retries() const { return retries_; }

  /// Returns false if it is time to give up.
  bool wait(const std::string& url, const HttpResponse& response) {
    const Index seconds = requested_wait(response).value_or(std::min<Index>(Index{1} << retries_, 8));
    if (!response.is_transient || retries_ == 5 || seconds > seconds_left_) return false;
    ++retries_;
    seconds_left_ -= seconds;
    note(fmt::format("{}: {}; trying again in {}s", url, error_message(response), seconds));
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
    return true;
  }

 private:
  Index retries_ = 0, seconds_left_ = 600;
};

/// A mirror may redirect to the hub itself. Any other origin is storage, whose URLs are signed.
bool is_hub(const HubSettings& settings, const std::string& url) {
  const std::string origin = origin_of(url);
  return origin == origin_of(settings.endpoint) || origin == origin_of("https://huggingface.co") ||
         origin == origin_of("https://hf.co");
}

/// X-HF-Warning reads "topic; message". Each topic is shown once.
void show_warning(const HttpResponse& response) {
  static std::set<std::string> topics;
  const std::string warning = response.header("x-hf-warning");
  const std::size_t end = warning.find(';');
  if (warning.empty() || !topics.insert(warning.substr(0, end)).second) return;
  note("The hub says: " + server_text(trimmed(end == std::string::npos ? warning : warning.substr(end + 1))));
}

/// `send` makes one request, and returns its response. The token is sent only to the hub.
template <std::invocable<const HttpRequest&> Send>
HttpResponse follow_redirects(const HubSettings& settings, HttpRequest request, Send send) {
  request.connect_timeout = settings.lookup_timeout;
  for (int redirects = 0; redirects < 20; ++redirects) {
    if (origin_of(request.url).empty()) return {"a URL must start with https:// or http://; check HF_ENDPOINT"};
    request.token = is_hub(settings, request.url) ? settings.token : "";
    HttpResponse response = send(request);
    show_warning(response);
    if (response.redirect.empty()) return response;
    request.url = response.redirect;
  }
  return {"too many redirects"};
}

/// A large file's hash and size are in the hub's redirect. The storage behind it may not even answer HEAD.
HttpResponse fetch_headers(const HubSettings& settings, const std::string& url, Index timeout) {
  std::string commit;
  return follow_redirects(settings, {url, "", timeout}, [&](const HttpRequest& request) {
    HttpResponse response = http_head(request);
    commit = response.headers.try_emplace("x-repo-commit", commit).first->second;
    const bool names_stored_file =
        !commit.empty() && response.headers.contains("etag") && !is_hub(settings, response.redirect);
    if (response.headers.contains("x-linked-etag") || names_stored_file) response.redirect.clear();
    return response;
  });
}

RemoteFile::Outcome outcome_of(const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  if (response.is_transient && response.has_connected) return RemoteFile::kBusy;
  if (!response.problem.empty() || response.status >= 500) return RemoteFile::kUnreachable;
  if (response.status < 400) return RemoteFile::kFound;
  if (code == "EntryNotFound") return RemoteFile::kNoSuchFile;
  if (code == "RevisionNotFound") return RemoteFile::kNoSuchRevision;
  return response.status == 404 && code.empty() ? RemoteFile::kUnexplained404 : RemoteFile::kRefused;
}

RemoteFile remote_file_in(const HttpResponse& response) {
  const auto id_in = [&](const char* name) {
    const std::string value = response.header(name);
    const std::string id = trimmed(std::string_view(value).substr(value.starts_with("W/") ? 2 : 0), "\"");
    return is_safe_id(id) ? id : "";
  };
  RemoteFile remote{
      outcome_of(response),   error_message(response),
      id_in("x-repo-commit"), id_in(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"),
      id_in("x-xet-hash"),    number_after(response.header("x-linked-size"))};
  const bool has_own_length = response.is_success() && !response.headers.contains("content-encoding");
  if (remote.size < 0 && has_own_length) remote.size = number_after(response.header("content-length"));
  return remote;
}

/// Writes the file from the byte `done` on. Each byte goes to its own offset, so two processes that share the file
/// do no harm. They do share it where locks have no effect, as on some cluster file systems.
void download_from(Index done, const HubSettings& settings, const std::string& url, const detail::File& file,
                   Index size) {
  constexpr Index kMegabyte = 1'000'000;
  Progress progress("MB", done / kMegabyte, size / kMegabyte);
  const bool shows_progress = settings.shows_progress && size >= 0;
  Backoff backoff;
  for (Index furthest = done; done != size;) {
    bool has_started = false;
    const auto write = [&](const HttpResponse& response, std::string_view bytes) {
      if (!std::exchange(has_started, true)) {  // A server that cannot resume sends the whole file.
        const std::string range = response.header("content-range");
        const Index first = response.status == 206 ? number_after(range, "bytes ") : 0;
        if (first < 0 || first > done) throw Failure(fmt::format("{} does not resume at byte {}", url, done));
        if (size < 0) size = number_after(range, "/");
        done = lseek(file.descriptor(), first, SEEK_SET);
      }
      done += std::ssize(bytes);
      if (size >= 0 && done > size)
        throw Failure(fmt::format("{} is larger than the {} bytes promised", url, size));
      file.write(bytes);
      if (shows_progress) progress.update(done / kMegabyte, "");
    };
    HttpResponse response = follow_redirects(settings, {url, "", settings.download_timeout, done},
                                             [&](const HttpRequest& request) { return http_get(request, write); });
    if (response.is_success() && response.problem.empty()) {
      if (size < 0) break;
      response.problem = "it ended early";
      response.is_transient = true;
    }
    if (response.status == 416 && done > 0) {  // The server's file has no such offset.
      done = 0;
    } else if (done > furthest && response.is_transient) {
      furthest = done;
      backoff = {};
    } else if (done != size && !backoff.wait(url, response)) {
      throw Failure(
          fmt::format("the download of {} broke off after {} bytes: {}; run the command again to resume it", url,
                      done, error_message(response)));
    }
  }
  if (ftruncate(file.descriptor(), done) != 0) detail::fail_to_write(file.path());
  file.sync();
}

/// False once another process has renamed the file.
bool still_has_its_name(const detail::File& file) {
  struct stat opened {
  }, named{};
  return fstat(file.descriptor(), &opened) == 0 && stat(file.path().c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

RemoteFile describe_remote(const HubSettings& settings, const std::string& url, Retries retries) {
  HttpResponse response = fetch_headers(settings, url, settings.lookup_timeout);
  for (Backoff backoff; retries != Retries::kNever;) {
    const bool lacks_network = !response.has_connected && retries == Retries::kIfConnected;
    if ((lacks_network && backoff.retries() > 0) || !backoff.wait(url, response)) break;
    // A mirror may be slow to answer because it first fetches the file.
    response = fetch_headers(settings, url, std::max<Index>(settings.lookup_timeout, 60));
  }
  return remote_file_in(response);
}

std::optional<std::string> read_remote(const HubSettings& settings, const std::string& url) {
  std::string body;
  const auto append = [&](const HttpResponse& /*response*/, std::string_view bytes) {
    if ((body += bytes).size() > detail::kMaxJsonBytes) throw Failure(url + " gives more than 100 MB");
  };
  const HttpResponse response =
      follow_redirects(settings, {url, "", settings.lookup_timeout},
                       [&](const HttpRequest& request) { return http_get(request, append); });
  return response.is_success() && response.problem.empty() ? std::optional(body) : std::nullopt;
}

void download_file(const HubSettings& settings, const std::string& url, const RemoteFile& remote,
                   const io::Path& partial, const io::Path& target) {
  const auto file = detail::File::for_writing(partial, O_NOFOLLOW);
  const Index present = lseek(file.descriptor(), 0, SEEK_END);
  const Index start = remote.size >= 0 && present > remote.size ? 0 : present;
  std::error_code ignored;
  const auto available = static_cast<double>(space(partial, ignored).available);
  if (const auto needed = static_cast<double>(remote.size - present); needed > available) {
    note(fmt::format("The download needs {}, but the disk has {} free; HF_HUB_CACHE moves the cache",
                     detail::byte_size(needed), detail::byte_size(available)));
  }
  if (!is_hash(remote.etag)) note(url + " comes without a hash, so it cannot be verified");

  const auto completes_from = [&](Index offset) {
    download_from(offset, settings, url, file, remote.size);
    return !is_hash(remote.etag) || has_hash(file, remote.etag);
  };
  // The resumed part may be corrupt, so retry from the start.
  if (!completes_from(start) && (start == 0 || !completes_from(0))) {
    unlink(partial.c_str());
    throw Failure(fmt::format("{} does not have the hub's hash {}; try again", url, remote.etag));
  }
  try {
    if (still_has_its_name(file) || !exists(target)) detail::move_into_place(partial, target);
  } catch (const io::WriteError&) {
    if (exists(partial) || !exists(target)) throw;  // Otherwise another process was quicker.
  }
}

}  // namespace gradus::apps
