#pragma once

// What the checks return.

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradus/check/op_site.hpp"
#include "gradus/check/table.hpp"

namespace gradus {
namespace detail {

inline constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

}  // namespace detail

namespace check {

enum class Status {
  kPassed,
  kFailed,
  kSurrogate,   ///< Passed, as the gradient of the relaxed function that a straight-through op stands for.
  kUntested,    ///< The check could show nothing, as when both sides are zero.
  kFrozen,      ///< It needs no gradient.
  kUnresolved,  ///< Finite differences could neither confirm nor refute the gradient. That is no pass.
};

inline const char* to_string(Status status) {
  if (status == Status::kPassed) return "passed";
  if (status == Status::kFailed) return "failed";
  if (status == Status::kSurrogate) return "surrogate";
  if (status == Status::kUnresolved) return "unresolved";
  return status == Status::kUntested ? "untested" : "frozen";
}

/// The result for one tensor. A number that does not apply is NaN.
struct Check {
  std::string name;
  Shape shape;
  Status status = Status::kUntested;
  double error = detail::kNoValue;   ///< Relative to the size of the tensor's gradient
  double cosine = detail::kNoValue;  ///< Between the two gradients of a comparison
  std::string note{};
  /// The derivatives that gradcheck measured, those of them that it could not decide, and those that sat on a kink.
  Index probes = 0, unresolved = 0, kinks = 0;
};

/// The op whose backward is wrong.
struct Fault {
  OpSite site;
  std::string input{};             ///< The one whose gradient is wrong: a parameter's name, or "input 0".
  std::optional<Shape> element{};  ///< Its worst element. Without one, the values are along a random direction.
  double analytic = detail::kNoValue, numeric = detail::kNoValue;
  std::string hint{};

  std::string to_string() const {
    std::string text = fmt::format("The first faulty op is {}\n", site.to_string());
    if (!is_nan(numeric) || element) {
      text += fmt::format("  gradient of {} {}: backward gives {:.7g}, finite differences give {:.7g}\n", input,
                          element ? "at " + element->to_string() : "along a random direction", analytic, numeric);
    }
    return hint.empty() ? text : text + "  " + hint + "\n";
  }
};

struct Report {
  std::vector<Check> checks;
  std::optional<Fault> fault{};

  Index count(Status status) const {
    return std::count_if(checks.begin(), checks.end(), [&](const Check& check) { return check.status == status; });
  }

  /// Nothing failed, nothing is unresolved, and something was tested.
  bool passed() const {
    return count(Status::kFailed) + count(Status::kUnresolved) == 0 &&
           count(Status::kPassed) + count(Status::kSurrogate) > 0;
  }

  /// "passed", "failed", or "inconclusive" if it did neither.
  const char* verdict() const {
    if (passed()) return "passed";
    return fault || count(Status::kFailed) > 0 ? "failed" : "inconclusive";
  }

  /// "24 passed, 2 surrogate"
  std::string summary() const;

  /// The verdict with the summary, an aligned table, and the fault if there is one.
  std::string to_string(bool with_colour = false) const;
};

}  // namespace check

namespace detail {

inline Cell status_cell(check::Status status) {
  using enum check::Status;
  if (status == kFailed) return {"FAILED", Colour::kRed};
  return {to_string(status), status == kPassed || status == kSurrogate ? Colour::kGreen : Colour::kYellow};
}

inline Cell verdict_cell(std::string_view verdict) {
  if (verdict == "passed") return {"Passed", Colour::kGreen};
  return verdict == "failed" ? Cell{"FAILED", Colour::kRed} : Cell{"INCONCLUSIVE", Colour::kYellow};
}

/// A row for each check, and the fault if there is one.
inline std::string report_table(const check::Report& report, bool with_colour) {
  Table table({"name", "shape", ">error", ">cosine", "status", "note"});
  for (const check::Check& check : report.checks) {
    table.add({{check.name},
               {check.shape.to_string()},
               error_cell(check.error),
               cosine_cell(check.cosine),
               status_cell(check.status),
               {check.note}});
  }
  return table.to_string(with_colour) + (report.fault ? "\n" + report.fault->to_string() : "");
}

}  // namespace detail

inline std::string check::Report::summary() const {
  using enum Status;
  std::string text;
  for (const Status status : {kFailed, kUnresolved, kPassed, kSurrogate, kUntested, kFrozen}) {
    if (count(status) > 0)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count(status), check::to_string(status));
  }
  return text.empty() ? "nothing to check" : text;
}

inline std::string check::Report::to_string(bool with_colour) const {
  return fmt::format("{}: {}\n\n{}", detail::painted(detail::verdict_cell(verdict()), with_colour), summary(),
                     detail::report_table(*this, with_colour));
}

}  // namespace gradus
