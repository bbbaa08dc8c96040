#include "exercises/3_bpe/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"
#include "gradus/data/tokenizer.hpp"
#include "gradus/data/tokenizer/merge_learner.hpp"

namespace gradus::course {

namespace {

// One long word, because the library never merges across words.
const std::string kOneWord =
    "thewindoverthewaterandthewaterunderthewindwanderedonandonuntilthewinterwentandtheweatherwarmed";

void expect_tokens(const std::string& what, const Tokens& yours, const Tokens& expected, const char* hint) {
  expect(yours == expected,
         fmt::format("{} gives {}, and should give {}; {}", what, listed(yours), listed(expected), hint));
}

}  // namespace

void check_bpe() {
  step("bytes_of gives ids from 0 to 255", [] {
    expect_tokens("\"ab\"", bytes_of("ab"), {97, 98}, "a byte's id is its value");
    expect_tokens("\"é\"", bytes_of("é"), {195, 169}, "char may be signed, so read each byte as unsigned char");
  });
  step("merge replaces pairs from left to right", [] {
    expect_tokens("merging (1, 2) in [1, 2, 1, 2]", merge({1, 2, 1, 2}, {1, 2}, 9), {9, 9},
                  "a merge uses up both of its tokens, so skip the second");
    expect_tokens("merging (1, 2) in [1, 2, 3, 1]", merge({1, 2, 3, 1}, {1, 2}, 9), {9, 3, 1},
                  "the last token starts no pair, but it must be kept");
    expect_tokens("merging (1, 1) in [1, 1, 1]", merge({1, 1, 1}, {1, 1}, 9), {9, 1}, "pairs must not overlap");
    expect_tokens("merging in an empty text", merge({}, {1, 1}, 9), {}, "size() - 1 wraps around at 0");
  });
  step("learn_merges takes the commonest pair, and then counts again", [] {
    expect(learn_merges("xabab", 1) == Merges{{'a', 'b'}},
           "in \"xabab\" the first merge is (a, b), which comes twice");
    expect(learn_merges("cdab", 1) == Merges{{'a', 'b'}}, "in \"cdab\" all pairs tie; take the least, (a, b)");
    expect(learn_merges("abcabc", 2) == Merges{{'a', 'b'}, {256, 'c'}},
           "in \"abcabc\" the second merge is (256, c); apply each merge to the text before you count again");
    expect(learn_merges("ab", 5).size() == 1 && learn_merges("", 5).empty(), "stop when no pair is left");
  });

  const auto learned = detail::MergeLearner({{kOneWord, 1}}).learn(256 + 20);
  const Merges merges(learned.merges.begin(), learned.merges.end());
  step("your merges are the library's", [&] {
    const Merges yours = learn_merges(kOneWord, 20);
    expect(yours.size() == 20, fmt::format("asked for 20 merges, you give {}", yours.size()));
    for (std::size_t i = 0; i < 20; ++i) {
      expect(yours[i] == merges[i],
             fmt::format("on a longer text your merge {} is ({}, {}), and should be ({}, {})", i, yours[i].first,
                         yours[i].second, merges[i].first, merges[i].second));
    }
  });
  step("encode applies the merges in the order of learning", [&] {
    expect_tokens("with (b, c) learned before (a, b), \"abc\"", encode("abc", {{'b', 'c'}, {'a', 'b'}}), {97, 256},
                  "the earliest merge goes first, and not the leftmost pair");
    const auto tokenizer = data::Tokenizer::from_json(detail::tokenizer_json(learned), "bpe");
    expect_tokens("a new text", encode("andthewaterwent", merges), tokenizer.encode("andthewaterwent"),
                  "a later merge may join tokens that earlier ones made");
  });
  step("decode undoes encode", [&] {
    expect(decode({257}, {{'a', 'b'}, {256, 'c'}}) == "abc",
           "with the merges (a, b) and (256, c), 257 spells \"abc\"; a merge's parts may be merges themselves");
    for (const std::string& text : {kOneWord, std::string("the naïve 水\n\0 wind", 21), std::string()})
      expect(decode(encode(text, merges), merges) == text, "a text comes back changed; every byte must survive");
  });
}

}  // namespace gradus::course
