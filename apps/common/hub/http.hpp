#pragma once

// Single HTTP requests, through libcurl. In a build without it, every request fails with a message that says so.

#include <map>
#include <optional>
#include <string>

#include "gradus/core/config.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus::apps {

struct HttpRequest {
  std::string url, token;
  Index timeout = 10;  ///< Seconds without data
  Index offset = 0;    ///< The first byte wanted
  Index connect_timeout = 10;
};

struct HttpResponse {
  std::string problem;  ///< Why the transfer broke. An error status is not a broken transfer.
  bool is_transient = false, has_connected = false;
  long status = 0;
  std::map<std::string, std::string> headers{};  ///< By lower-case name
  std::string redirect{};                        ///< An absolute URL
  std::optional<Index> retry_after{};            ///< In seconds

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
  bool is_success() const { return status >= 200 && status < 300; }
};

/// The scheme, host and port. Empty unless the URL is one of HTTP or HTTPS.
std::string origin_of(const std::string& url);

/// Redirects are not followed.
HttpResponse http_head(const HttpRequest& request);

/// `receive` gets each piece of a successful response's body. It may throw.
HttpResponse http_get(const HttpRequest& request,
                      detail::FunctionRef<const HttpResponse&, std::string_view> receive);

inline constexpr const char* kCannotDownload =
    "this build lacks libcurl or OpenSSL; install them (libcurl4-openssl-dev, libssl-dev) and run CMake again";

}  // namespace gradus::apps
