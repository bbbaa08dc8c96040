#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("shapes broadcast by NumPy's rule") {
  CHECK(detail::broadcast_shapes("op", {3, 1}, {1, 4}) == Shape{3, 4});
  CHECK(detail::broadcast_shapes("op", {}, {2, 5}) == Shape{2, 5});
  CHECK(detail::broadcast_shapes("op", {0}, {7, 1}) == Shape{7, 0});
  CHECK_FAILS(detail::broadcast_shapes("op", {2, 3}, {2}), "[op] sizes must match or be 1");
}

TEST_CASE("a reshape keeps the memory exactly when strides can express it") {
  CHECK(detail::reshaped_strides({4, 6}, {12, 1}, {2, 2, 2, 3}) == Strides{24, 12, 3, 1});
  CHECK(detail::reshaped_strides({4, 6}, {12, 2}, {24}) == Strides{2});
  CHECK_FALSE(detail::reshaped_strides({4, 6}, {12, 1}, {24}).has_value());
  CHECK_FALSE(detail::reshaped_strides({4, 6}, {1, 4}, {6, 4}).has_value());
}

TEST_CASE("a shape has at most eight axes") { CHECK_FAILS(Shape::filled(9, 1), "at most 8 axes"); }

}  // namespace
}  // namespace gradus::testing
