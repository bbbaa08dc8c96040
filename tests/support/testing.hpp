#pragma once

// What every test file includes. It is also the precompiled header.

#include <doctest/doctest.h>

#include <numbers>
#include <ostream>
#include <string>
#include <vector>

#include "common/instances/double.hpp"
#include "gradus/check/relative_error.hpp"

namespace gradus::testing {

using Values = std::vector<double>;

inline constexpr double kInf = kInfinity<double>;
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The relative error allowed after a few roundings to T.
template <Floating T>
inline constexpr double kTolerance = std::same_as<T, double> ? 1e-12 : (std::same_as<T, float> ? 1e-5 : 0x1p-6);

template <Element T, Device D>
Values values(const Tensor<T, D>& x) {
  return detail::as_doubles(x);
}
inline Values values(Values list) { return list; }
inline Values values(double number) { return {number}; }

template <Element T = float>
Tensor<T> tensor(const Shape& shape, const Values& list) {
  return cast<T>(Tensor<double>::from(shape, list));
}

template <Element T = float>
Tensor<T> tensor(const Values& list) {
  return tensor<T>({std::ssize(list)}, list);
}

/// The message of the gradus::Error that `action` throws.
inline std::string error_of(detail::FunctionRef<> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Sets the thread count while it lives.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { cpu::set_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { cpu::set_threads(before_); }

 private:
  int before_ = cpu::threads();
};

inline void check_close(const char* file, int line, const Values& actual, const Values& expected,
                        double tolerance) {
  const auto show = [](const Values& list) {
    std::string text;
    for (std::size_t i = 0; i < list.size() && i < 12; ++i) text += fmt::format("{:.9g} ", list[i]);
    return text + fmt::format("({} values)", list.size());
  };
  const double error = detail::relative_error(actual, expected);
  INFO(fmt::format("{}:{}: got {}, expected {}", file, line, show(actual), show(expected)));
  CHECK_LE(error, tolerance);
}

inline void check_fails(const char* file, int line, detail::FunctionRef<> action, std::string_view part) {
  const std::string message = error_of(action);
  INFO(fmt::format("{}:{}: got '{}', expected '{}'", file, line, message, part));
  CHECK(message.find(part) != std::string::npos);
}

}  // namespace gradus::testing

/// Compares tensors, Values or numbers by their relative error.
#define CHECK_CLOSE(actual, expected, tolerance)                                    \
  gradus::testing::check_close(__FILE__, __LINE__, gradus::testing::values(actual), \
                               gradus::testing::values(expected), tolerance)
#define CHECK_SAME(actual, expected) CHECK_CLOSE(actual, expected, 0)

/// The listed values, exactly.
#define CHECK_VALUES(actual, ...) CHECK_SAME(actual, (gradus::testing::Values{__VA_ARGS__}))

/// The expression throws a gradus::Error whose message contains `part`.
#define CHECK_FAILS(expression, part) \
  gradus::testing::check_fails(       \
      __FILE__, __LINE__, [&] { static_cast<void>(expression); }, part)

template <>
struct doctest::StringMaker<gradus::Shape> {
  static String convert(const gradus::Shape& shape) { return shape.to_string().c_str(); }
};

TYPE_TO_STRING(gradus::bf16);
