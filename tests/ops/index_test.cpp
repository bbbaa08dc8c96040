#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("choosing by index") {
  const auto x = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK_VALUES(gather(x, 1, tensor<Index>({2, 2}, {2, 2, 0, 1})), 3, 3, 4, 5);
  CHECK_VALUES(gather(x, 0, tensor<Index>({1, 2}, {1, 0})), 4, 2);
  CHECK_VALUES(index_select(x, 1, tensor<Index>({2, 0})), 3, 1, 6, 4);
  CHECK_VALUES(index_select(x, 0, tensor<Index>({1, 1})), 4, 5, 6, 4, 5, 6);
  CHECK_VALUES(index_sum(x, 1, tensor<Index>({2, 0, 2}), 3), 2, 0, 4, 5, 0, 10);
  CHECK_FAILS(embedding(tensor<Index>({0, 2}), x), "[embedding] indices must be in [0, 2); got 2");
  CHECK_FAILS(index_select(x, 1, tensor<Index>({0, -1})), "got -1");
}

TEST_CASE("a repeated id adds up its gradients, in float for a bf16 layer") {
  const auto table = zeros({3, 2}).requires_grad();
  sum(embedding<bf16>(ones<Index>({1001}), table)).backward();
  CHECK_VALUES(table.grad(), 0, 0, 1001, 1001, 0, 0);
}

TEST_CASE("joining, splitting and padding") {
  const auto a = tensor({2, 2}, {1, 2, 3, 4}), b = tensor({2, 2}, {5, 6, 7, 8});
  CHECK_VALUES(cat({a, b}, 1), 1, 2, 5, 6, 3, 4, 7, 8);
  CHECK_VALUES(stack({a, b}, -1), 1, 5, 2, 6, 3, 7, 4, 8);
  CHECK_VALUES(split(cat({a, b}), 3).back(), 7, 8);
  CHECK_VALUES(pad(a, {1, -1, 0, 1}, 9), 9, 1, 9, 3, 9, 9);
  CHECK_VALUES(tril(a), 1, 0, 3, 4);
  CHECK_VALUES(triu(a, 1), 0, 2, 0, 0);
  CHECK(cat_view(split(a, 1)).data() == a.data());
  CHECK_VALUES(cat_view(std::vector{a[1], a[0]}), 3, 4, 1, 2);
  CHECK_FAILS(cat({a, zeros({2, 3})}), "[cat] shapes must match off axis 0; got [2, 2] and [2, 3]");
}

TEST_CASE("ranges and the identity") {
  CHECK_VALUES(arange(5, 0, -2), 5, 3, 1);
  CHECK_VALUES(linspace(1, 2, 5), 1, 1.25, 1.5, 1.75, 2);
  CHECK_VALUES(eye(2), 1, 0, 0, 1);
}

}  // namespace
}  // namespace gradus::testing
