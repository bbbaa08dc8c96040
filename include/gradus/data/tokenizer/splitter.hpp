#pragma once

// The regular expressions that cut text into words before BPE.

#ifdef GRADUS_WITH_PCRE2
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#endif

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gradus/data/tokenizer/oniguruma.hpp"

namespace gradus::detail {

inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|)"
    R"(\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|)"
    R"(\s+(?!\S)|\s+)";
inline constexpr std::string_view kWholeText = R"([\x00-\x{10ffff}]+)";
inline constexpr std::string_view kEachDigit = R"(\p{N})", kRunsOfDigits = R"(\p{N}+)";

/// None of the patterns above joins, or looks across, the end of a run of letters or of digits.
inline constexpr std::string_view kEndOfRun = R"(\p{L}(?=\P{L})|\p{N}(?=\P{N}))";

/// Ends of words at which NFC, too, joins and reorders nothing.
inline constexpr std::string_view kEndOfWord = R"(\S(?= )|[A-Za-z0-9\x{4e00}-\x{9fff}](?=[\n,.\x{3002}\x{ff0c}]))";

struct Match {
  std::size_t first, last;
};

#ifdef GRADUS_WITH_PCRE2

/// A compiled pattern. Copies share it and have their own scratch space, so give each thread a copy.
class Splitter {
 public:
  explicit Splitter(std::string_view pattern) {
    const std::string text = PatternTranslator(pattern).translate();
    int error_code = 0;
    std::size_t offset = 0;
    constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    code_.reset(pcre2_compile(units(text), text.size(), kOptions, &error_code, &offset, nullptr), pcre2_code_free);
    if (!code_) fail("tokenizer", "the pattern '{:.80}' is not valid: {}", pattern, describe(error_code));
    std::uint32_t may_be_empty = 0;
    pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &may_be_empty);
    require(may_be_empty == 0, "tokenizer", "the pattern '{:.80}' can match nothing, which is not supported",
            pattern);
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }
  Splitter(const Splitter& other) : code_(other.code_) {}
  Splitter& operator=(const Splitter&) = delete;

  /// The first match. The text must be valid UTF-8, and `from` the start of a character.
  std::optional<Match> find(std::string_view text, std::size_t from) {
    const int status =
        pcre2_match(code_.get(), units(text), text.size(), from, PCRE2_NO_UTF_CHECK, scratch_.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) fail("tokenizer", "its pattern cannot split this text: {}", describe(status));
    const std::size_t* bounds = pcre2_get_ovector_pointer(scratch_.get());
    return Match{bounds[0], bounds[1]};
  }

 private:
  static PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  static std::string describe(int error_code) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error_code, message.data(), message.size());
    return reinterpret_cast<const char*>(message.data());
  }

  std::shared_ptr<pcre2_code> code_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> scratch_{pcre2_match_data_create(1, nullptr),
                                                                          pcre2_match_data_free};
};

#else

class Splitter {
 public:
  explicit Splitter(std::string_view /*pattern*/) { refuse(); }
  std::optional<Match> find(std::string_view /*text*/, std::size_t /*from*/) { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    fail("tokenizer", "BPE needs PCRE2, and this build has none; install it (libpcre2-dev) and run CMake again");
  }
};

#endif

}  // namespace gradus::detail
