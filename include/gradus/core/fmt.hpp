#pragma once

// Includes fmt. A program that links fmt defines GRADUS_LINKED_FMT, and any other needs nothing linked.

#if !defined(GRADUS_LINKED_FMT) && !defined(FMT_HEADER_ONLY)
#ifdef FMT_VERSION
#define GRADUS_FMT_CAME_FIRST
#else
#define FMT_HEADER_ONLY
#endif
#endif
// Under nvcc, fmt 9 and 10 turn off the constexpr that their own C++20 code needs.
#if defined(__NVCC__) && !__has_include(<fmt/base.h>) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif
// At -O3, g++ 12 reports overflows in fmt 9 that cannot happen.
#pragma GCC diagnostic push
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Warray-bounds"
#endif
#include <fmt/format.h>
#pragma GCC diagnostic pop

// fmt was included before this file, and so expects its library. These are the definitions that the library has.
#ifdef GRADUS_FMT_CAME_FIRST
#undef FMT_FUNC
#define FMT_FUNC inline
#include <fmt/format-inl.h>

FMT_BEGIN_NAMESPACE
namespace detail {
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template thousands_sep_result<wchar_t> thousands_sep_impl<wchar_t>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
template wchar_t decimal_point_impl<wchar_t>(locale_ref);
#if FMT_VERSION >= 100000 && FMT_VERSION < 110000
template void vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);
#endif
}  // namespace detail
FMT_END_NAMESPACE
#endif

namespace gradus::detail {

/// The format of an error's message. Checking them all at compile time takes g++ a sixth of its parsing, so only
/// clang does.
#ifdef __clang__
template <class... Args>
using Message = fmt::format_string<const Args&...>;

template <class FormatString>
fmt::string_view format_text(const FormatString& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}
#else
template <class... Args>
using Message = const char*;

inline fmt::string_view format_text(const char* format) { return format; }
#endif

}  // namespace gradus::detail
