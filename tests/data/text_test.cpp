#include "gradus/data/corpus/text_reader.hpp"
#include "gradus/data/tokenizer.hpp"
#include "support/files.hpp"

namespace gradus::testing {
namespace {

using namespace std::string_literals;

TEST_CASE("text as people save it reads like clean text") {
  const TempFolder folder;
  const auto read = [&](const std::string& bytes, const char* encoding = "UTF-8") {
    return data::read_text(folder.write("a.txt", bytes), encoding);
  };
  CHECK(read("\xEF\xBB\xBFné\r\nb\rc\n\r\r\n") == "né\nb\nc\n\n\n");
  CHECK(read("a\xEF\xBB\xBF\0\t "s) == "a\xEF\xBB\xBF\0\t "s);
  CHECK(read("n\xE9\x80\r\n", "windows-1252") == "né€\n");
  CHECK(read("\xFF\xFEn\0\xE9\0\r\0\n\0"s, "utf-16") == "né\n");
  CHECK(read("\xFE\xFF\0n\0\xE9"s, "utf-16be") == "né");
}

TEST_CASE("a character or a CRLF may straddle two reads") {
  const TempFolder folder;
  for (std::size_t length = 65531; length <= 65536; ++length) {
    const std::string start(length, 'a');
    CHECK(data::read_text(folder.write("a.txt", start + "😀\r\nb")) == start + "😀\nb");
  }
}

TEST_CASE("text in another encoding is an error that names the place and the flag") {
  const TempFolder folder;
  CHECK_FAILS(data::read_text(folder.write("a.txt", "a\r\nb\r\nn\xE9 c")),
              "a.txt: line 3 is not valid UTF-8 (byte 0xE9 at offset 7)");
  CHECK_FAILS(data::read_text(folder / "a.txt"), "--encoding");
  CHECK_FAILS(data::read_text(folder.write("a.txt", "cut \xE2\x82")), "byte 0xE2 at offset 4");
  CHECK_FAILS(data::read_text(folder / "a.txt", "klingon"), "no encoding called 'klingon'");
  CHECK_FAILS(data::read_text(folder / "b.txt"), "b.txt: No such file");
}

TEST_CASE("a stream holds back half a character, and replaces what cannot be one") {
  data::Utf8Stream stream;
  CHECK(stream.push("a\xE2") == "a");
  CHECK(stream.push("\x82").empty());
  CHECK(stream.push("\xAC\xF0\x9F") == "€");
  CHECK(stream.finish() == "\uFFFD");
  // One replacement for each longest valid start of a character, as the Unicode standard recommends.
  CHECK(data::valid_utf8("\xC0\xAF") == "\uFFFD\uFFFD");
  CHECK(data::valid_utf8("\xED\xA0\x80") == "\uFFFD\uFFFD\uFFFD");
  CHECK(data::valid_utf8("\xF4\x90z\xE1\x80z") == "\uFFFD\uFFFDz\uFFFDz");
}

TEST_CASE("any bytes decode to text that a JSON writer accepts") {
  Rng rng{5};
  for (int round = 0; round < 500; ++round) {
    std::vector<Index> ids(12);
    for (Index& id : ids) id = 0x78 + rng.below(0x88);
    CHECK_NOTHROW(detail::Json(data::Tokenizer::bytes().decode(ids)).dump());
  }
}

TEST_CASE("the byte tokenizer has an id for each byte, and one for the end of a text") {
  const auto tokenizer = data::Tokenizer::from_json(data::Tokenizer::bytes().to_json(), "tokenizer.json");
  CHECK(tokenizer.size() == 257);
  CHECK(tokenizer.end_of_text() == 256);
  CHECK(tokenizer.encode("aé\n") == std::vector<Index>{97, 0xC3, 0xA9, 10});
  CHECK(tokenizer.decode(tokenizer.encode("aé\n")) == "aé\n");
  CHECK_FAILS(tokenizer.token_bytes(257), "got 257");
  CHECK(detail::byte_level_encode(" a\n\xAD") == "ĠaĊŃ");
}

}  // namespace
}  // namespace gradus::testing
