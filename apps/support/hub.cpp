#include "support/hub.hpp"

#include <sys/file.h>

#include <algorithm>
#include <cstdlib>

#include "gradus/io/atomic_file.hpp"
#include "support/program.hpp"

namespace gradus::apps {

namespace {

std::string variable(const char* name, const std::string& usual = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : usual;
}

bool is_switched_on(const char* name) {
  std::string value = variable(name);
  for (char& letter : value) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::string first_word_in(const io::Path& path) {
  if (access(path.c_str(), R_OK) != 0) return "";
  const detail::MappedFile file(path);
  return std::string(file.bytes().substr(0, file.bytes().find_first_of(" \t\r\n")));
}

/// Names from users and servers become paths and URLs, so only plain ones pass.
bool is_plain_name(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !text.empty() && text.size() <= 200 && text.front() != '.' && std::ranges::all_of(text, is_plain);
}

bool is_hash(const std::string& text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

bool HubRepository::is_name(const std::string& text) {
  const std::size_t slash = text.find('/'), at = text.find('@');
  return slash < at && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1, at - slash - 1)) &&
         (at == std::string::npos || is_plain_name(text.substr(at + 1)));
}

HubRepository::HubRepository(Kind kind, const std::string& name) : name_(name.substr(0, name.find('@'))) {
  require(is_name(name), "hub", "a name must read OWNER/NAME; got '{}'", name);
  revision_ = name == name_ ? "main" : name.substr(name_.size() + 1);
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  base_url_ = endpoint + (kind == kDataSet ? "/datasets/" : "/") + name_;

  const io::Path home =
      variable("HF_HOME", variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache") + "/huggingface");
  token_ = variable("HF_TOKEN", first_word_in(home / "token"));
  folder_ = std::filesystem::absolute(variable("HF_HUB_CACHE", home / "hub")) /
            ((kind == kDataSet ? "datasets--" : "models--") + std::string(name_).replace(name_.find('/'), 1, "--"));
  if (is_switched_on("HF_HUB_OFFLINE")) why_offline_ = "HF_HUB_OFFLINE is set";
  is_pinned_ = is_hash(revision_, 40);
  commit_ = is_pinned_ ? revision_ : first_word_in(folder_ / "refs" / revision_);
}

std::string HubRepository::url(const std::string& file) const {
  return fmt::format("{}/resolve/{}/{}", base_url_, is_pinned_ ? commit_ : revision_, file);
}

std::string HubRepository::where() const {
  if (why_offline_.empty()) return " at " + base_url_ + "; check the name, and set HF_TOKEN if it is private";
  return " in the cache " + folder_.string() + ", and " + why_offline_;
}

bool HubRepository::is_cached(const std::string& file) const { return !commit_.empty() && exists(snapshot(file)); }

io::Path HubRepository::fetch(const std::string& file) {
  const auto path = fetch_if_present(file);
  if (!path) detail::reject_file(name_, "there is no such folder here, and no {}{}", file, where());
  return *path;
}

io::Path HubRepository::fetch_verified(const std::string& file) {
  const bool was_cached = is_cached(file);
  const io::Path blob = canonical(fetch(file));
  const std::string hash = blob.filename().string();
  if (was_cached && (is_hash(hash, 64) || is_hash(hash, 40)) && !has_hash(blob, hash)) {
    note(fmt::format("{} no longer has the hub's hash, so it is fetched again", file));
    std::filesystem::remove(blob);
  }
  return fetch(file);
}

std::optional<io::Path> HubRepository::fetch_if_present(const std::string& file) {
  require(is_plain_name(file), "hub", "{} lists a file with the unusual name '{:.80}'", name_, file);
  const bool is_known = is_pinned_ && (is_cached(file) || exists(absence_mark(file)));
  if (!is_known && why_offline_.empty()) {
    const auto remote = look_up(file);
    if (remote && !is_cached(file)) download(file, *remote);
  }
  return is_cached(file) ? std::optional(snapshot(file)) : std::nullopt;
}

std::optional<RemoteFile> HubRepository::look_up(const std::string& file) {
  const RemoteFile remote = describe_remote(url(file), token_);
  if (!remote.problem.empty()) {
    const std::string problem = fmt::format("cannot reach {}: {}", url(file), remote.problem);
    if (is_pinned_ || !is_cached(file)) throw Failure(problem);
    note(problem + "; using the cache");
    why_offline_ = "the hub cannot be reached";
    return std::nullopt;
  }
  if (remote.status == 404) {
    if (is_pinned_) {
      detail::create_folder(absence_mark(file).parent_path());
      detail::File::for_writing(absence_mark(file), 0);
    }
    return std::nullopt;
  }
  if (remote.status != 200) {
    detail::reject_file(name_, "there is no such folder here, and the hub refuses {} (HTTP {}){}", file,
                        remote.status, where());
  }
  if (!(is_pinned_ || is_hash(remote.commit, 40)) || !(is_hash(remote.hash, 64) || is_hash(remote.hash, 40))) {
    throw Failure(fmt::format("{} comes without a commit and a hash to verify; check HF_ENDPOINT", url(file)));
  }
  if (!std::exchange(is_pinned_, true) && std::exchange(commit_, remote.commit) != remote.commit) {
    detail::create_folder(folder_ / "refs");
    detail::File::for_writing(folder_ / "refs" / revision_, O_TRUNC).write(commit_);
  }
  return remote;
}

void HubRepository::download(const std::string& file, const RemoteFile& remote) const {
  const io::Path blob = folder_ / "blobs" / remote.hash,
                 locks = folder_.parent_path() / ".locks" / folder_.filename();
  for (const io::Path& needed : {blob.parent_path(), locks, snapshot(file).parent_path()})
    detail::create_folder(needed);
  const auto lock = detail::File::for_writing(locks / (remote.hash + ".lock"), 0);
  flock(lock.descriptor(), LOCK_EX);
  if (!exists(blob)) {
    const io::Path partial = blob.string() + ".incomplete";
    if (remote.size > 10'000'000) {
      note(fmt::format("Fetching {} of {} ({})", file, name_, detail::byte_size(static_cast<double>(remote.size))));
    }
    const bool resumes = exists(partial);
    download_rest(url(file), token_, partial, remote.size);
    for (bool may_retry = resumes; !has_hash(partial, remote.hash); may_retry = false) {
      std::filesystem::remove(partial);
      if (!may_retry)
        throw Failure(fmt::format("{} does not have the hub's hash {}; try again", url(file), remote.hash));
      download_rest(url(file), token_, partial, remote.size);  // The part from before may have been the bad one.
    }
    detail::move_into_place(partial, blob);
  }
  if (is_cached(file)) return;
  std::filesystem::remove(snapshot(file));
  std::filesystem::create_symlink(io::Path("../../blobs") / remote.hash, snapshot(file));
}

}  // namespace gradus::apps
