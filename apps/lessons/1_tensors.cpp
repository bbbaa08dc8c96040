// Lesson 1: tensors and broadcasting. See docs/lessons/1_tensors.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

/// A tensor is a block of numbers, with a shape and a stride for each axis.
void views(Lesson& lesson) {
  const auto x = Floats::from({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto transposed = x.transpose();
  fmt::print("x has the shape {} and the strides {}:\n{}\n", x.shape(), x.strides(), x);
  fmt::print("Its transpose has the shape {} and the strides {}:\n{}\n", transposed.shape(), transposed.strides(),
             transposed);

  // x[row, column] lies at row·3 + column·1. A transpose swaps the strides, and moves nothing.
  lesson.claim("a transpose shares its tensor's memory", transposed.data() == x.data());

  const auto copy = x.clone();
  x[0].fill_(0);
  lesson.claim("a write through one view shows in another", transposed.at({2, 0}) == 0);
  lesson.claim("a clone keeps its own numbers", copy.at({0, 2}) == 3);
}

/// Shapes are aligned at their last axes. An axis of size 1, or a missing one, repeats to fit the other.
void broadcasting(Lesson& lesson) {
  const auto column = Floats::from({3, 1}, {1, 2, 3});
  const auto row = Floats::from({4}, {1, -1, 2, 3});
  const auto table = column * row;  // [3, 1] and [4] give [3, 4]
  fmt::print("\nA column times a row:\n{}\n", table);

  std::vector<float> by_loops;
  for (Index i = 0; i < 3; ++i) {
    for (Index j = 0; j < 4; ++j) by_loops.push_back(column.at({i, 0}) * row.at({j}));
  }
  lesson.claim("broadcasting does what two loops do", table.to_vector() == by_loops);

  // A stride of 0 reads the same number again and again.
  lesson.claim("the repeats take no memory", broadcast_to(row, {3, 4}).strides()[0] == 0);
  lesson.draw(
      figure::heatmaps("A column times a row", {grid("[3, 1]", column), grid("[4]", row), grid("[3, 4]", table)}));

  bool was_refused = false;
  try {
    row + Floats::from({3}, {1, 2, 3});
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
    was_refused = true;
  }
  lesson.claim("sizes that differ, and are not 1, are an error", was_refused);
}

/// A reduction removes an axis. With `keepdim` the axis stays, at size 1, and broadcasts back.
void reductions(Lesson& lesson) {
  const auto counts = Floats::from({3, 3}, {1, 1, 2, 0, 3, 5, 8, 4, 4});
  const auto shares = counts / sum(counts, 1, true);  // [3, 3] / [3, 1]
  const auto mistake = counts / sum(counts, 1);       // [3, 3] / [3], which acts as a row
  fmt::print("\nEach row as shares of its sum:\n{}\nWithout keepdim:\n{}\n", shares, mistake);

  lesson.claim("with keepdim, each row adds up to 1", nearly_equal(sum(shares, 1), ones({3})));
  lesson.claim("without it they do not, and there is no error", !nearly_equal(sum(mistake, 1), ones({3})));
}

/// A matrix product is a broadcast and a reduction, done without the large tensor between them.
void products(Lesson& lesson) {
  Rng rng{1};
  const auto a = randn<float>({2, 5}, rng), b = randn<float>({5, 3}, rng);
  const auto terms = a.unsqueeze(2) * b;  // [2, 5, 1] and [5, 3] give [2, 5, 3]
  lesson.claim("matmul sums those terms over the inner axis", nearly_equal(matmul(a, b), sum(terms, 1)));
}

}  // namespace

int main(int argc, char** argv) {
  return Lesson::run(argc, argv, [](Lesson& lesson) {
    views(lesson);
    broadcasting(lesson);
    reductions(lesson);
    products(lesson);
  });
}
