#include "common/hub/hub.hpp"

#include "common/cli/program.hpp"
#include "common/hub/file_hash.hpp"
#include "common/hub/hub_text.hpp"

namespace gradus::apps {

namespace {

/// The hub's rule for an owner or a name. "--" is what separates them in the cache.
bool is_name_part(const std::string& text) {
  return !text.empty() && text.size() <= 96 && text == trimmed(text, ".-") && !text.ends_with(".git") &&
         text.find("--") == std::string::npos && text.find("..") == std::string::npos &&
         std::ranges::all_of(text, [](char letter) { return is_alphanumeric_or("._-", letter); });
}

/// Revisions and file names become paths in the cache, and must stay below their folder.
bool is_safe_path(const std::string& text) {
  const std::string enclosed = "/" + text + "/";
  return text.size() <= 200 && enclosed.find("//") == std::string::npos &&
         enclosed.find("/.") == std::string::npos &&
         std::ranges::none_of(text, [](unsigned char letter) { return letter < ' ' || letter == 127; });
}

std::string percent_encoded(const std::string& text, std::string_view also_plain = "") {
  std::string encoded;
  for (const char letter : text) {
    const bool is_plain = is_alphanumeric_or("._-~", letter) || also_plain.find(letter) != std::string_view::npos;
    encoded += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

}  // namespace

bool HubRepository::is_name(const std::string& text) {
  const std::size_t slash = text.find('/'), at = text.find('@');
  return slash < at && is_name_part(text.substr(0, slash)) &&
         is_name_part(text.substr(slash + 1, at - slash - 1)) &&
         (at == std::string::npos || is_safe_path(text.substr(at + 1)));
}

HubRepository::HubRepository(Kind kind, const std::string& name, HubSettings settings)
    : kind_(kind), settings_(std::move(settings)), name_(name.substr(0, name.find('@'))) {
  require(is_name(name) || is_name("owner/" + name), "hub", "a name must read OWNER/NAME; got '{}'", name);
  revision_ = name == name_ ? "main" : name.substr(name_.size() + 1);
  base_url_ = settings_.endpoint + (kind == kDataSet ? "/datasets/" : "/") + name_;
  std::string folder = (kind == kDataSet ? "datasets--" : "models--") + name_;
  if (const std::size_t slash = folder.find('/'); slash != std::string::npos) folder.replace(slash, 1, "--");
  cache_ = HubCache(settings_.cache, folder);
  is_pinned_ = is_hash(revision_);
  commit_ = is_pinned_ ? revision_ : cache_.read_ref(revision_);
}

std::string HubRepository::url(const std::string& file) const {
  return fmt::format("{}/resolve/{}/{}", base_url_, percent_encoded(is_pinned_ ? commit_ : revision_),
                     percent_encoded(file, "/"));
}

bool HubRepository::is_cached(const std::string& file) const {
  return !commit_.empty() && exists(cache_.snapshot(commit_, file));
}

bool HubRepository::is_path_of(const std::string& file, const io::Path& path) const {
  const auto in_repository = [&](const io::Path& folder) {
    return folder.filename() == cache_.folder().filename();
  };
  const io::Path parent = path.parent_path(), grandparent = parent.parent_path();
  const bool is_snapshot =
      path.filename() == file && grandparent.filename() == "snapshots" && in_repository(grandparent.parent_path());
  const bool is_spare = path.filename() == cache_.spare_blob(path.stem()).filename() && in_repository(grandparent);
  return path.is_absolute() && (is_snapshot || is_spare);
}

void HubRepository::record_revision() {
  if (!has_answered_ || failure_ || revision_ == commit_ || std::exchange(has_recorded_, true)) return;
  cache_.write_ref(revision_, commit_);
}

io::Path HubRepository::fetch(const std::string& file) {
  const auto path = find(file, true);
  if (!path) report_missing(file);
  return *path;
}

std::optional<io::Path> HubRepository::fetch_if_present(const std::string& file) { return find(file, false); }

void HubRepository::fetch_folder(const std::string& folder) {
  if (!may_request()) return;
  const auto listing =
      read_remote(settings_, fmt::format("{}/api/{}/{}/tree/{}/{}", settings_.endpoint,
                                         kind_ == kModel ? "models" : "datasets", name_, commit_, folder));
  if (!listing || detail::nests_too_deeply(*listing)) return;
  listed_folder_ = folder;
  for (const Json& entry : Json::parse(*listing, nullptr, false)) {
    if (entry.is_object() && entry.value("type", Json()) == "file" && entry.value("path", Json()).is_string())
      fetch(entry.at("path").get<std::string>());
  }
}

io::Path HubRepository::fetch_verified(const std::string& file) {
  io::Path path = fetch(file);
  if (std::exchange(last_download_, "") == file) return path;
  const std::string hash = expected_hash(file);
  if (!is_hash(hash) || has_hash(detail::File::for_reading(path), hash)) return path;

  const std::string damage = fmt::format("{} does not have the hub's hash", canonical(path).string());
  io::Path spare = cache_.spare_blob(hash);
  if (!exists(spare) || !has_hash(detail::File::for_reading(spare), hash)) {
    const auto remote = may_request() ? look_up(file) : std::nullopt;
    if (!remote) throw Failure(damage + ", and the hub is not there to replace it");
    if (remote->etag != hash) spare = cache_.spare_blob(remote->etag);
    const auto lock = cache_.lock_blob(remote->etag);
    download_blob(file, *remote, spare);
  }
  note(damage + ", so a second copy is used. Remove the damaged one to repair the cache");
  return spare;
}

/// A blob is named by its hash. The file that a blob links to is not: the store of Xet files has hashes of its own.
std::string HubRepository::expected_hash(const std::string& file) {
  const io::Path path = cache_.snapshot(commit_, file);
  if (is_symlink(path)) {
    const io::Path target = read_symlink(path);
    if (target == "../../blobs" / target.filename()) return target.filename().string();
  }
  const auto remote = may_request() ? look_up(file) : std::nullopt;
  return remote ? remote->etag : "";
}

/// A .no_exist entry is trusted only for optional files, so that a wrong one cannot block a model permanently.
std::optional<io::Path> HubRepository::find(const std::string& file, bool is_required) {
  require(
      is_safe_path(file) && (file.find('/') == std::string::npos || io::Path(file).parent_path() == listed_folder_),
      "hub", "{} lists a file with the unusual name '{:.80}'", name_, file);
  const bool is_known = is_pinned_ && (is_cached(file) || (!is_required && cache_.is_marked_absent(commit_, file)));
  if (!is_known && may_request()) {
    const auto remote = look_up(file);
    if (remote && !is_cached(file)) download(file, *remote);
    if (remote && cache_.read_ref(revision_).empty()) record_revision();
  }
  return is_cached(file) ? std::optional(cache_.snapshot(commit_, file)) : std::nullopt;
}

/// The first answer pins the commit: the hub's if it names one, and otherwise the cache's if that has the file.
std::optional<RemoteFile> HubRepository::look_up(const std::string& file) {
  const Retries retries = has_answered_ ? Retries::kAlways : Retries::kIfConnected;
  RemoteFile remote = describe_remote(settings_, url(file), is_cached(file) ? Retries::kNever : retries);
  // A network's login page may have an ETag too, but it has no commit, and would not pass a check of its hash.
  const bool is_identified = remote.commit.empty() ? is_pinned_ && is_hash(remote.etag) : !remote.etag.empty();
  if (remote.outcome == RemoteFile::kFound && !is_identified) {
    remote = {RemoteFile::kUnreachable,
              "the answer lacks a hub's commit and ETag; check HF_ENDPOINT and any proxy"};
  }
  if (remote.outcome == RemoteFile::kFound || remote.outcome == RemoteFile::kNoSuchFile) {
    has_answered_ = true;
    if (!is_pinned_) commit_ = remote.commit;
    is_pinned_ = !commit_.empty();
    if (remote.outcome == RemoteFile::kFound) return remote;
    if (!remote.commit.empty()) cache_.mark_absent(remote.commit, file);
    return std::nullopt;
  }
  if (remote.outcome == RemoteFile::kNoSuchRevision && !is_pinned_) commit_.clear();
  if (is_cached(file)) {
    note(fmt::format("{}: {}; using the cache", url(file), remote.problem));
    is_pinned_ = true;
    if (remote.outcome == RemoteFile::kBusy) return std::nullopt;  // Files that the cache lacks are worth retries.
  } else if (remote.outcome == RemoteFile::kUnexplained404) {
    return std::nullopt;
  }
  failure_ = remote;
  return std::nullopt;
}

void HubRepository::download(const std::string& file, const RemoteFile& remote) {
  const io::Path blob = cache_.blob(remote.etag), path = cache_.snapshot(commit_, file);
  const auto lock = cache_.lock_blob(remote.etag);
  if (exists(path)) return;
  for (const io::Path& entry : {blob, path}) cache_.reject_link_to_elsewhere(entry);
  if (!exists(blob) && settings_.uses_shared_blobs) cache_.link_shared_blob(remote.etag, remote.xet_hash);
  const bool is_new = !exists(blob);
  if (is_new) {
    download_blob(file, remote, blob);
    last_download_ = file;
  }
  cache_.add_to_snapshot(remote.etag, path, settings_.makes_symlinks, is_new);
}

void HubRepository::download_blob(const std::string& file, const RemoteFile& remote, const io::Path& target) const {
  if (remote.size > 10'000'000) {
    note(fmt::format("Fetching {} of {} ({})", file, name_, detail::byte_size(static_cast<double>(remote.size))));
  }
  download_file(settings_, url(file), remote, cache_.partial_blob(remote.etag), target);
}

void HubRepository::report_missing(const std::string& file) const {
  const char* preface = kind_ == kModel && !has_answered_ ? "there is no such folder here, and " : "there is ";
  if (!settings_.offline_variable.empty()) {
    detail::reject_file(name_, "{}no {} in the cache {}, and {} is set", preface, file, cache_.folder().string(),
                        settings_.offline_variable);
  }
  if (!failure_) detail::reject_file(name_, "{}no {} at {}", preface, file, url(""));
  if (failure_->outcome == RemoteFile::kNoSuchRevision) {
    detail::reject_file(name_, "{} has no branch, tag or commit called {}", base_url_,
                        is_pinned_ ? commit_ : revision_);
  }
  if (failure_->outcome == RemoteFile::kBusy || failure_->outcome == RemoteFile::kUnreachable) {
    throw Failure(fmt::format("cannot reach {}: {}; the cache has no {}", base_url_, failure_->problem, file));
  }
  detail::reject_file(name_, "{}no access to {} at {} ({}); check the name, and {}", preface, file, base_url_,
                      failure_->problem, settings_.token_hint);
}

}  // namespace gradus::apps
