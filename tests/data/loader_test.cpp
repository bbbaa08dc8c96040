#include "gradus/data/loader.hpp"

#include <set>

#include "gradus/data/token_file.hpp"
#include "support/testing.hpp"

namespace gradus::testing {
namespace {

data::TokenStream counting_tokens(Index count) {
  return data::as_token_stream(arange(count).to_vector(), "numbers.txt");
}

TEST_CASE("the shuffle is a permutation of any size") {
  for (const Index count : {1, 2, 3, 4, 5, 16, 17, 100, 1025}) {
    std::set<Index> seen;
    for (Index i = 0; i < count; ++i) seen.insert(detail::shuffled(i, count, Rng{7}.key()));
    CHECK(std::ssize(seen) == count);
    CHECK(*seen.begin() == 0);
    CHECK(*seen.rbegin() == count - 1);
  }
}

TEST_CASE("the shuffle sends a position everywhere about equally often") {
  std::array<double, 10> counts{};
  for (std::uint64_t seed = 0; seed < 5000; ++seed)
    ++counts.at(static_cast<std::size_t>(detail::shuffled(0, 10, Rng{seed}.key())));
  double chi_square = 0;
  for (const double count : counts) chi_square += (count - 500) * (count - 500) / 500;
  CHECK(chi_square < 27.88);  // The 99.9th percentile for 9 degrees of freedom
}

TEST_CASE("an epoch repeats no token and misses fewer than two windows") {
  for (const Index size : {9, 16, 17, 24, 1003}) {
    const data::Loader loader(counting_tokens(size), 8, Rng{1});
    const Index count = loader.sequences_in_epoch();
    for (Index epoch = 0; epoch < 20; ++epoch) {
      const auto [inputs, targets] = loader.batch(epoch * count, count);
      const auto ids = inputs.to_vector();
      CHECK(std::set(ids.begin(), ids.end()).size() == ids.size());
      CHECK(size - 1 - std::ssize(ids) < 16);
      CHECK_SAME(targets, inputs + 1);
    }
  }
}

TEST_CASE("the order depends on the seed and the epoch, and not on the batch size") {
  const data::Loader loader(counting_tokens(1003), 8, Rng{1}), other(counting_tokens(1003), 8, Rng{2});
  CHECK_SAME(loader.batch(120, 8).part(3, 4).inputs, loader.batch(126, 2).inputs);
  CHECK(values(loader.batch(0, 8).inputs) != values(other.batch(0, 8).inputs));
  CHECK(values(loader.batch(0, 8).inputs) != values(loader.batch(loader.sequences_in_epoch(), 8).inputs));
}

TEST_CASE("data shorter than the context is an error") {
  CHECK_FAILS(data::Loader(counting_tokens(8), 8, Rng{}),
              "numbers.txt has 8 tokens, but a context of 8 needs at least 9");
}

}  // namespace
}  // namespace gradus::testing
