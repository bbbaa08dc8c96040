#include <sstream>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a tensor prints as aligned rows with its shape and type") {
  CHECK(fmt::format("{}", tensor({2, 2}, {1, -2.5, 30, 4})) ==
        "tensor([[ 1.0000, -2.5000],\n"
        "        [30.0000,  4.0000]], shape=[2, 2], dtype=f32)");
  CHECK(to_string(full<bf16>({}, 0x1p-10)) == "tensor(9.7656e-04, shape=[], dtype=bf16)");
  CHECK(to_string(arange(2) > 0) == "tensor([false,  true], shape=[2], dtype=bool)");
  CHECK(to_string(zeros({0, 3})) == "tensor([], shape=[0, 3], dtype=f32)");
  CHECK(to_string(Tensor<float>{}) == "tensor(undefined)");
}

TEST_CASE("a large tensor prints its ends") {
  std::ostringstream stream;
  stream << arange(2000);
  CHECK(stream.str() == "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=i64)");
}

TEST_CASE("printing shows a tensor's place in the graph") {
  const auto x = ones({1}).requires_grad();
  CHECK(to_string(x).ends_with(", requires_grad)"));
  CHECK(to_string(x * x).ends_with(", op=mul)"));
}

}  // namespace
}  // namespace gradus::testing
