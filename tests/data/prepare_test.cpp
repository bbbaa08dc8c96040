#include "prepare/prepare.hpp"

#include "gradus/data/corpus.hpp"
#include "support/files.hpp"
#include "support/spelled.hpp"

namespace gradus::testing {
namespace {

using namespace std::string_literals;

TEST_CASE("JSON Lines are read as people save them, and a broken record is named") {
  const TempFolder folder;
  const auto read = [&](const std::string& bytes) {
    return spelled(data::read_tokens(data::Sources::find({folder.write("a.JSONL", bytes)})));
  };
  CHECK(read("\xEF\xBB\xBF{\"text\": \"a\\r\\n\"}\r\n\r\n \t\r\n{\"x\": [{\"text\": 1}], \"text\": \"\\u00e9\"}") ==
        "|a\r\n|é");
  const std::string good = "{\"text\": \"a\"}\n\n";
  CHECK_FAILS(read(good + "{\"text\": \"b\n"), "a.JSONL, line 3: parse error at column");
  CHECK_FAILS(read(good + R"({"body": "b"})"),
              "line 3: there is no field 'text'; choose one with --text-field from: body");
  CHECK_FAILS(read(good + R"({"text": null})"), "line 3: 'text' must be a string");
  CHECK_FAILS(read(good + R"(["b"])"), "line 3: expected a JSON object");
  CHECK_FAILS(read(good + "{\"text\": \"b\"}\0{}"s), "line 3: JSON must be UTF-8");
  CHECK_FAILS(read(good + std::string(1000, '[')), "line 3: JSON may nest");
  CHECK_FAILS(read(good + "{\"text\": \"\xF4\x90\x80\x80\"}"), "line 3 is not valid UTF-8");
  CHECK_FAILS(read("\n\n"), "it has 0 tokens");
  std::filesystem::resize_file(folder.write("long.jsonl", ""), 5'000'000'000);
  CHECK_FAILS(data::read_tokens(data::Sources::find({folder / "long.jsonl"})), "line 1 is longer than the limit");
}

TEST_CASE("Python's NaN and Infinity may stand in a field that is not used") {
  const TempFolder folder;
  const auto read = [&](const std::string& bytes) {
    return spelled(data::read_tokens(data::Sources::find({folder.write("a.jsonlines", bytes)})));
  };
  CHECK(read(R"({"score": NaN, "range": [-Infinity, Infinity], "cut": "\ud83d", "text": "NaN, NaN"})") ==
        "|NaN, NaN");
  CHECK_FAILS(read(R"({"text": NaN})"), "line 1: 'text' must be a string");
  CHECK_FAILS(read(R"({"score": Nan, "text": "a"})"), "line 1: parse error");
}

TEST_CASE("a prepared folder that lacks any of its files, or has a part of one, is refused") {
  const TempFolder folder;
  const io::Path out = folder / "out";
  const auto prepared = data::prepare({folder.write("a.txt", "0123456789abcde")}, out, {},
                                      {.validation_fraction = 0.25, .shard_tokens = 4});
  REQUIRE(prepared.files.size() == 4);
  for (const io::Path& file : prepared.files) {
    const std::string bytes = contents(file);
    std::filesystem::remove(file);
    CHECK_FAILS(data::Sources::find({out}), file.filename().string() + ": manifest.json lists this file");
    folder.write(file, bytes.substr(0, bytes.size() - 2));
    CHECK_FAILS(data::Sources::find({out}), "truncated");
    folder.write(file, bytes);
  }
  CHECK(data::read_corpus(data::Sources::find({out})).train.size() == 12);
}

TEST_CASE("the first fault is the one reported") {
  const TempFolder folder;
  folder.write("a.jsonl", "{}");
  folder.write("b.txt", "\xFF");
  CHECK_FAILS(data::read_tokens(data::Sources::find({folder.path()})), "a.jsonl, line 1");
}

TEST_CASE("prepared shards hold every token once, with the last ones for validation") {
  const TempFolder folder;
  const std::vector files{folder.write("a.txt", "abcdefgh"), folder.write("b.txt", "0123456789")};
  const auto prepared = data::prepare(files, folder / "out", {}, {.validation_fraction = 0.35, .shard_tokens = 4});
  CHECK(prepared.counts.documents == 2);
  CHECK(prepared.counts.bytes == 18);
  CHECK(prepared.files.size() == 4 + 2);
  CHECK(contents(folder / "out/train_000003.bin") == llmc_header(20240520, 1, 1) + bytes_of<std::uint16_t>({'2'}));
  const auto read = [&] {
    const data::Corpus corpus = data::read_corpus(data::Sources::find({folder / "out"}));
    return spelled(corpus.train) + " " + spelled(corpus.validation);
  };
  CHECK(read() == "|abcdefgh|012 3456789");

  CHECK_FAILS(data::prepare(files, folder / "out"), "--overwrite");
  CHECK_FAILS(data::prepare({folder.write("bad.txt", "\xFF")}, folder / "out", {}, {.overwrite = true}), "bad.txt");
  CHECK(read() == "|abcdefgh|012 3456789");
  data::prepare(files, folder / "out", {}, {.overwrite = true});
  CHECK(read() == "|abcdefgh|01234567 89");
  folder.write("out/.unfinished", "");
  CHECK_FAILS(read(), "did not finish");
}

TEST_CASE("more than 65,536 ids take 32 bits each") {
  const TempFolder folder;
  auto json = detail::Json::parse(data::Tokenizer::bytes().to_json());
  for (int id = 257; id < 65536; ++id) json["model"]["vocab"]["t" + std::to_string(id)] = id;
  json["added_tokens"].push_back({{"id", 65536}, {"content", "<last>"}});
  data::prepare({folder.write("a.txt", "<last>a")}, folder / "out", {data::Tokenizer::from_json(json.dump(), "")},
                {.validation_fraction = 0});
  CHECK(contents(folder / "out/train_000000.bin") ==
        llmc_header(20240801, 7, 3) + bytes_of<std::uint32_t>({256, 65536, 'a'}));
}

}  // namespace
}  // namespace gradus::testing
