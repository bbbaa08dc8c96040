#include "gradus/data/learn_bpe.hpp"
#include "support/files.hpp"

namespace gradus::testing {
namespace {

using detail::Json;

/// The bytes, and then the tokens that these merges make.
Json tokenizer_with(const std::vector<std::pair<detail::TokenId, detail::TokenId>>& merges) {
  detail::LearnedTokens learned;
  for (const auto& [left, right] : merges) learned.tokens.push_back(learned.tokens[left] + learned.tokens[right]);
  learned.merges = merges;
  return Json::parse(detail::tokenizer_json(learned));
}

data::Tokenizer open_tokenizer(const Json& json) { return data::Tokenizer::from_json(json.dump(), "t.json"); }

TEST_CASE("a tokenizer's unsupported setting or fault is refused by name") {
  const auto with = [](const char* place, const char* value) {
    Json json = tokenizer_with({});
    json[Json::json_pointer(place)] = Json::parse(value);
    return open_tokenizer(json);
  };
  CHECK_FAILS(with("/normalizer", R"({"type": "NFKC"})"), "t.json: normalizer");
  CHECK_FAILS(with("/model/type", R"("WordPiece")"), "model.type");
  CHECK_FAILS(with("/model/dropout", "0.1"), "model.dropout");
  CHECK_FAILS(with("/pre_tokenizer/add_prefix_space", "true"), "add_prefix_space");
  CHECK_FAILS(with("/pre_tokenizer", "null"), "pre_tokenizer must be");
  CHECK_FAILS(with("/added_tokens/0/lstrip", "true"), "added_tokens.lstrip");
  CHECK_FAILS(with("/added_tokens/0/id", "3"), "has two ids");
  CHECK_FAILS(with("/model/vocab/a", "98"), "two tokens have the id 98");
  CHECK_FAILS(with("/model/vocab/a", "4000000000"), "too large");
  CHECK_FAILS(with("/model/merges", R"(["a b"])"), "'ab', which is not in the vocabulary");
  CHECK_FAILS(data::Tokenizer::from_json(std::string(100000, '['), "t.json"), "at most 64 levels");
  const TempFolder folder;
  std::filesystem::resize_file(folder.write("tokenizer.json", "{"), 5'000'000'000);
  CHECK_FAILS(data::Tokenizer::load(folder.path()), "limited to 100 MB");
}

TEST_CASE("the files beside a tokenizer name its end of text, and add tokens") {
  Json json = tokenizer_with({});
  json["added_tokens"].push_back({{"id", 257}, {"content", "<end>"}});
  const TempFolder folder;
  folder.write("tokenizer.json", json.dump());
  const auto load = [&] { return data::Tokenizer::load(folder.path()); };
  CHECK(load().end_of_text() == 256);
  folder.write("model.safetensors", "");
  folder.write("config.json", R"({"eos_token_id": [257, 256]})");
  CHECK(load().end_of_text() == 257);
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "<stop>"}})");
  CHECK_FAILS(load(), "names the token '<stop>'");
  folder.write("added_tokens.json", R"({"<stop>": 258})");
  const auto files = load().model_files();
  const auto again = data::Tokenizer::from_json(files.at("tokenizer.json"), "t", files.at("tokenizer_config.json"));
  CHECK(again.end_of_text() == 258);
  CHECK(again.encode("a<stop>") == std::vector<Index>{'a', 258});
  folder.write("tokenizer_config.json", R"({"split_special_tokens": true})");
  CHECK_FAILS(load(), "split_special_tokens");
}

TEST_CASE("NFC joins a letter and its accent, or says what is missing") {
  Json json = tokenizer_with({});
  json["normalizer"] = {{"type", "NFC"}};
#ifdef GRADUS_WITH_UTF8PROC
  CHECK(open_tokenizer(json).encode("ae\xCC\x81") == std::vector<Index>{'a', 0xC3, 0xA9});
#else
  CHECK_FAILS(open_tokenizer(json), "libutf8proc-dev");
#endif
}

#ifdef GRADUS_WITH_PCRE2

TEST_CASE("merges apply by rank, from the left, and inside words") {
  const auto tokenizer =
      open_tokenizer(tokenizer_with({{'b', 'c'}, {'a', 'b'}, {'a', 'a'}, {' ', 'a'}, {'a', '.'}}));
  CHECK(tokenizer.encode("abc") == std::vector<Index>{'a', 256});
  CHECK(tokenizer.encode("aaa") == std::vector<Index>{258, 'a'});
  CHECK(tokenizer.encode("a  a.") == std::vector<Index>{'a', ' ', 259, '.'});
  CHECK(tokenizer.encode("a<|endoftext|>b") == std::vector<Index>{'a', 261, 'b'});
  CHECK_FAILS(tokenizer.encode("ab\xFF"), "offset 2");
}

TEST_CASE("learning takes the commonest pair first, and stops when none is left") {
  const TempFolder folder;
  const auto learned = data::learn_bpe({folder.write("a.txt", "low\nlow\nlow\nlot\nlot\nat")}, 1000, {}, 0);
  REQUIRE(learned.size() == 261);
  CHECK(learned.decode(std::vector<Index>{256, '|', 257, '|', 258, '|', 259}) == "lo|low|lot|at");
  CHECK_FAILS(data::learn_bpe({folder / "a.txt"}, 256), "257 to");
}

TEST_CASE("no safe cut changes an id") {
  Json json =
      tokenizer_with({{'a', 'a'}, {' ', ' '}, {'\'', 's'}, {'1', '1'}, {' ', 'a'}, {'\n', '\n'}, {'a', 's'}});
  json["added_tokens"].push_back({{"id", 264}, {"content", "a 1"}});
  for (const data::Tokenizer& tokenizer : {open_tokenizer(json), data::Tokenizer::bytes()}) {
    detail::Encoder cutter(detail::TokenizerInternals::model(tokenizer), 1);
    const std::array pieces{"a", "s", " ", " ", "'", "1", "\n", "é", "<|endoftext|>"};
    Rng rng{3};
    std::string text;
    for (int i = 0; i < 300; ++i) text += pieces.at(static_cast<std::size_t>(rng.below(pieces.size())));
    const std::vector<Index> whole = tokenizer.encode(text);
    int cuts = 0;
    for (std::size_t cut = 0; (cut = cutter.safe_cut(text, cut + 1)) > 0; ++cuts) {
      std::vector<Index> halves = tokenizer.encode(text.substr(0, cut));
      for (const Index id : tokenizer.encode(text.substr(cut))) halves.push_back(id);
      REQUIRE(halves == whole);
    }
    CHECK(cuts > 40);
  }
}

#else

TEST_CASE("without PCRE2, BPE says what is missing") {
  CHECK_FAILS(open_tokenizer(tokenizer_with({{'a', 'b'}})), "needs PCRE2");
}

#endif

}  // namespace
}  // namespace gradus::testing
