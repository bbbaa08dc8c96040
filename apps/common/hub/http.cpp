#include "common/hub/http.hpp"

#ifdef GRADUS_WITH_DOWNLOADS

#include <curl/curl.h>

#include <ctime>
#include <memory>

#include "common/cli/program.hpp"
#include "common/hub/hub_text.hpp"

namespace gradus::apps {

namespace {

/// Network errors, which are worth a retry, unlike a bad URL or certificate.
bool is_transient_error(CURLcode code) {
  constexpr CURLcode kTransient[] = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                                     CURLE_SSL_CONNECT_ERROR,    CURLE_GOT_NOTHING,     CURLE_PARTIAL_FILE,
                                     CURLE_SEND_ERROR,           CURLE_RECV_ERROR,      CURLE_HTTP2,
                                     CURLE_HTTP2_STREAM};
  return std::ranges::count(kTransient, code) > 0;
}

bool is_transient_status(long status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/// Retry-After holds seconds or a date.
std::optional<Index> seconds_until(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (text.find_first_not_of("0123456789") == std::string::npos) return std::strtoll(text.c_str(), nullptr, 10);
  const std::time_t date = curl_getdate(text.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::max<Index>(date - std::time(nullptr), 0));
}

class Transfer {
 public:
  using Receiver = detail::FunctionRef<const HttpResponse&, std::string_view>;

  Transfer(const HttpRequest& request, Receiver receive) : receive_(receive) {
    if (!handle_) throw Failure("libcurl cannot start");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, "gradus/" GRADUS_VERSION);
    set(CURLOPT_ACCEPT_ENCODING, "identity");  // Sizes and offsets must count the file's own bytes.
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.connect_timeout));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout));
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &callback<&Transfer::take_header>);
    set(CURLOPT_WRITEFUNCTION, &callback<&Transfer::take_body>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEDATA, this);
    if (request.offset > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());

    // libcurl does not read these variables itself.
    set_if_given(CURLOPT_CAINFO, environment_variable("CURL_CA_BUNDLE", environment_variable("SSL_CERT_FILE")));
    set_if_given(CURLOPT_CAPATH, environment_variable("SSL_CERT_DIR"));
    if (request.url.starts_with("http:") && std::getenv("http_proxy") == nullptr)
      set_if_given(CURLOPT_PROXY, environment_variable("HTTP_PROXY"));

    if (request.token.empty()) return;
    headers_.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + request.token).c_str()));
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  HttpResponse perform() {
    const CURLcode code = curl_easy_perform(handle_.get());
    if (error_) std::rethrow_exception(error_);
    const bool is_broken = code != CURLE_OK && code != CURLE_WRITE_ERROR;  // take_body stops at an error page.
    if (is_broken) response_.problem = curl_easy_strerror(code);
    response_.is_transient = is_broken ? is_transient_error(code) : is_transient_status(response_.status);
    response_.has_connected = info<long>(CURLINFO_REQUEST_SIZE) > 0;
    if (const long tunnel = info<long>(CURLINFO_HTTP_CONNECTCODE); tunnel >= 400)
      return {fmt::format("the proxy answers with HTTP {}", tunnel), is_transient_status(tunnel)};
    if (const char* target = info<char*>(CURLINFO_REDIRECT_URL)) response_.redirect = target;
    response_.retry_after = seconds_until(response_.header("retry-after"));
    return response_;
  }

 private:
  void set_if_given(CURLoption option, const std::string& value) {
    if (!value.empty()) set(option, value.c_str());
  }

  template <class Value>
  Value info(CURLINFO what) const {
    Value value{};
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  /// No exception may pass through libcurl.
  template <bool (Transfer::*kTake)(std::string_view)>
  static std::size_t callback(char* bytes, std::size_t /*one*/, std::size_t count, void* erased) {
    auto& self = *static_cast<Transfer*>(erased);
    try {
      return (self.*kTake)({bytes, count}) ? count : 0;
    } catch (...) {
      self.error_ = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    response_.status = info<long>(CURLINFO_RESPONSE_CODE);
    if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
      response_.headers[lower_case(std::string(line.substr(0, colon)))] = trimmed(line.substr(colon + 1));
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (response_.is_success()) receive_(response_, bytes);
    return response_.status < 400;
  }

  Receiver receive_;
  HttpResponse response_;
  std::exception_ptr error_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK) origin += lower_case(text) + " ";
    curl_free(text);
  }
  return origin.starts_with("http ") || origin.starts_with("https ") ? origin : "";
}

HttpResponse http_head(const HttpRequest& request) {
  const auto ignore = [](const HttpResponse& /*response*/, std::string_view /*bytes*/) {};
  Transfer transfer(request, ignore);
  transfer.set(CURLOPT_NOBODY, 1L);
  transfer.set(CURLOPT_TIMEOUT, static_cast<long>(request.timeout));
  return transfer.perform();
}

HttpResponse http_get(const HttpRequest& request, Transfer::Receiver receive) {
  return Transfer(request, receive).perform();
}

}  // namespace gradus::apps

#else

namespace gradus::apps {

std::string origin_of(const std::string& url) { return url; }

HttpResponse http_head(const HttpRequest& /*request*/) { return {kCannotDownload}; }

HttpResponse http_get(const HttpRequest& /*request*/,
                      detail::FunctionRef<const HttpResponse&, std::string_view> /*receive*/) {
  return {kCannotDownload};
}

}  // namespace gradus::apps

#endif
