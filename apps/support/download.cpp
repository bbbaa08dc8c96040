#include "support/download.hpp"

#include "support/program.hpp"

#ifdef GRADUS_WITH_DOWNLOADS

#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <map>
#include <memory>
#include <thread>

namespace gradus::apps {

namespace {

/// One request. libcurl keeps the token from any other host that it is redirected to.
class Transfer {
 public:
  Transfer(const std::string& url, const std::string& token) {
    if (!handle_) throw Failure("libcurl cannot start");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "gradus/" GRADUS_VERSION);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 120L);
    if (const char* bundle = std::getenv("CURL_CA_BUNDLE")) set(CURLOPT_CAINFO, bundle);
    if (token.empty()) return;
    headers_.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + token).c_str()));
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  /// `receive` gets each header line or each piece of the body. It may throw.
  CURLcode perform(bool headers_only, detail::FunctionRef<std::string_view> receive) {
    struct Receiver {
      detail::FunctionRef<std::string_view> receive;
      std::exception_ptr error{};
    } receiver{receive};
    const curl_write_callback callback = [](char* bytes, std::size_t, std::size_t count, void* erased) {
      auto& self = *static_cast<Receiver*>(erased);
      try {
        self.receive({bytes, count});
        return count;
      } catch (...) {
        self.error = std::current_exception();
        return std::size_t{0};
      }
    };
    set(CURLOPT_NOBODY, headers_only ? 1L : 0L);
    set(headers_only ? CURLOPT_HEADERFUNCTION : CURLOPT_WRITEFUNCTION, callback);
    set(headers_only ? CURLOPT_HEADERDATA : CURLOPT_WRITEDATA, &receiver);
    const CURLcode result = curl_easy_perform(handle_.get());
    if (receiver.error) std::rethrow_exception(receiver.error);
    return result;
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  std::string problem(CURLcode result) const {
    return result == CURLE_HTTP_RETURNED_ERROR ? fmt::format("HTTP {}", status()) : curl_easy_strerror(result);
  }

 private:
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

RemoteFile describe_remote(const std::string& url, const std::string& token) {
  std::map<std::string, std::string> headers;  // A later answer in a chain of redirects wins.
  Transfer transfer(url, token);
  const CURLcode result = transfer.perform(true, [&](std::string_view line) {
    if (line.starts_with("HTTP/")) headers.erase("content-length");
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    std::string name(line.substr(0, colon)), value(line.substr(colon + 1));
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    std::erase_if(value, [](char letter) { return letter == '"' || letter <= ' '; });
    headers[name] = value.substr(value.starts_with("W/") ? 2 : 0);
  });
  const long status = transfer.status();
  const bool is_refusal = result == CURLE_HTTP_RETURNED_ERROR && status < 500 && status != 429;
  if (result != CURLE_OK && !is_refusal) return {transfer.problem(result)};
  // For a large file, the hub's own answer has the hash and the size, and the redirect's has the storage's.
  const auto either = [&](const char* linked, const char* plain) {
    return headers[headers.contains(linked) ? linked : plain];
  };
  const std::string size = either("x-linked-size", "content-length");
  return {"", status, headers["x-repo-commit"], either("x-linked-etag", "etag"),
          size.empty() ? -1 : std::strtoll(size.c_str(), nullptr, 10)};
}

void download_rest(const std::string& url, const std::string& token, const io::Path& partial, Index size) {
  constexpr Index kMegabyte = 1'000'000;
  const auto file = detail::File::for_writing(partial, O_APPEND);
  Index done = lseek(file.descriptor(), 0, SEEK_END), furthest = done;
  const auto restart = [&] {
    done = 0;
    if (ftruncate(file.descriptor(), 0) != 0) detail::fail_to_write(partial);
  };
  if (done > size) restart();
  Progress progress("MB", done / kMegabyte, size / kMegabyte);
  for (int failures = 0; done != size;) {
    Transfer transfer(url, token);
    transfer.set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(done));
    const CURLcode result = transfer.perform(false, [&](std::string_view bytes) {
      done += std::ssize(bytes);
      if (size >= 0 && done > size)
        throw Failure(fmt::format("{} is larger than the {} bytes promised", url, size));
      file.write(bytes);
      if (size >= 0) progress.update(done / kMegabyte, "");
    });
    if (result == CURLE_OK && (size < 0 || done == size)) break;
    failures = done > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, done);
    if (failures > 3) {
      throw Failure(
          fmt::format("the download of {} broke off after {} bytes: {}; run the command again to resume it", url,
                      done, result == CURLE_OK ? "it ended early" : transfer.problem(result)));
    }
    if (result == CURLE_RANGE_ERROR) restart();  // The server cannot resume.
    std::this_thread::sleep_for(std::chrono::milliseconds(250 * failures * failures));
  }
  file.sync();
}

bool has_hash(const io::Path& path, const std::string& hash) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool is_git = hash.size() == 40;
  if (!state || EVP_DigestInit_ex(state.get(), is_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    throw Failure("OpenSSL cannot compute a hash");
  }
  const auto file = detail::File::for_reading(path);
  const std::string prefix = fmt::format("blob {}", file_size(path));
  if (is_git) EVP_DigestUpdate(state.get(), prefix.c_str(), prefix.size() + 1);
  std::string piece(std::size_t{1} << 20, '\0');
  while (const std::size_t count = file.read(piece.data(), piece.size()))
    EVP_DigestUpdate(state.get(), piece.data(), count);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(state.get(), digest.data(), &length);
  std::string digits;
  for (unsigned i = 0; i < length; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits == hash;
}

}  // namespace gradus::apps

#else

namespace gradus::apps {

constexpr const char* kCannotDownload =
    "this build lacks libcurl or OpenSSL; install them (libcurl4-openssl-dev, libssl-dev) and run CMake again";

RemoteFile describe_remote(const std::string& /*url*/, const std::string& /*token*/) { return {kCannotDownload}; }

void download_rest(const std::string& /*url*/, const std::string& /*token*/, const io::Path& /*partial*/,
                   Index /*size*/) {
  throw Failure(kCannotDownload);
}

bool has_hash(const io::Path& /*path*/, const std::string& /*hash*/) { throw Failure(kCannotDownload); }

}  // namespace gradus::apps

#endif
