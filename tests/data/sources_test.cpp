#include "gradus/data/corpus.hpp"
#include "support/files.hpp"
#include "support/spelled.hpp"

namespace gradus::testing {
namespace {

/// The files that a folder of these names gives, as "training | validation | test".
std::string splits_of(const std::vector<std::string>& names) {
  const TempFolder folder;
  for (const std::string& name : names) folder.write(name, "ab");
  const auto sources = data::Sources::find({folder.path()});
  std::string text;
  for (const auto* files : {&sources.training_files(), &sources.validation_files(), &sources.test_files}) {
    for (const io::Path& file : *files) text += file.lexically_relative(folder.path()).string() + " ";
    text += "| ";
  }
  return text.substr(0, text.size() - 3);
}

std::string text_of(const io::Path& path, const data::ReadOptions& options = {}) {
  return spelled(data::read_tokens(data::Sources::find({path}), options));
}

TEST_CASE("names divide a folder into splits") {
  CHECK(splits_of({"train.bin", "validation.bin", "input.txt"}) == "train.bin | validation.bin |");
  CHECK(splits_of({"train-00000.bin", "val-00000.bin", "test.bin"}) ==
        "train-00000.bin | val-00000.bin | test.bin");
  CHECK(splits_of({"train/0.bin", "dev/0.bin", "tokenizer.json"}) == "train/0.bin | dev/0.bin |");
  CHECK(splits_of({"README.md", "data/train-0.parquet", "data/validation-0.parquet", "data/test-0.parquet"}) ==
        "data/train-0.parquet | data/validation-0.parquet | data/test-0.parquet");
  CHECK(splits_of({"ptb.train.txt", "ptb.valid.txt", "LICENSE"}) == "ptb.train.txt | ptb.valid.txt |");
  CHECK(splits_of({"train/dev_notes.txt", "test/night train.txt"}) ==
        "train/dev_notes.txt | | test/night train.txt");
  CHECK(splits_of({"README.md", "all.jsonl"}) == "all.jsonl | |");
}

TEST_CASE("the same words in a folder of prose or code divide nothing") {
  CHECK(splits_of({"README.md", "a_test.cpp", "main.cpp", "train.cpp"}) ==
        "README.md a_test.cpp main.cpp train.cpp | |");
  CHECK(splits_of({"The Train.txt", "interval.txt"}) == "The Train.txt interval.txt | |");
}

TEST_CASE("a held-out name counts without a training name beside it") {
  CHECK(splits_of({"corpus.jsonl", "test.jsonl"}) == "corpus.jsonl | | test.jsonl");
  CHECK(splits_of({"book.txt", "val.txt"}) == "book.txt | val.txt |");
}

TEST_CASE("a folder is refused where its splits would be a guess") {
  CHECK_FAILS(splits_of({"train.txt", "val.txt", "input.txt"}), "input.txt belongs to no split");
  CHECK_FAILS(splits_of({"train.bin", "val.bin", "extra.bin"}), "extra.bin belongs to no split");
  CHECK_FAILS(splits_of({"wiki.jsonl", "web.jsonl", "train_extra.jsonl", "dev.jsonl"}), "Name the files, as in");
  CHECK_FAILS(splits_of({"emma.txt", "the acid test.txt"}), "--splits=false");
}

TEST_CASE("a missing shard is refused") {
  CHECK_FAILS(splits_of({"train_000000.bin", "train_000002.bin"}), "train_000001 is missing");
  CHECK_FAILS(splits_of({"a-00000-of-00003-9f.parquet", "a-00002-of-00003-c1.parquet"}), "a-00001 is missing");
  CHECK_FAILS(splits_of({"train_1.jsonl", "train_12.jsonl"}), "train_2 is missing");
  CHECK(splits_of({"web_val_000000.bin", "web_train_000001.bin", "web_train_000002.bin"}) ==
        "web_train_000001.bin web_train_000002.bin | web_val_000000.bin |");
  CHECK(splits_of({"1984.txt", "2001.txt"}) == "1984.txt 2001.txt | |");
}

TEST_CASE("a held-out file is known under any spelling, through any link, and as a copy") {
  const TempFolder folder;
  folder.write("c/a.txt", "abc");
  const io::Path held_out = folder.write("c/holdout.txt", "xyz");
  std::filesystem::create_symlink("c/holdout.txt", folder / "link.txt");
  std::filesystem::create_hard_link(held_out, folder / "hard.txt");
  for (const io::Path& name : {held_out, folder / "c/../c/./holdout.txt", folder / "link.txt", folder / "hard.txt",
                               folder.write("copy.txt", "xyz")}) {
    const auto corpus = data::read_corpus(data::Sources::find({folder / "c"}), data::Sources::find({name}));
    CHECK(spelled(corpus.train) + " " + spelled(corpus.validation) == "abc xyz");
  }
  CHECK_FAILS(data::read_corpus(data::Sources::find({held_out}), data::Sources::find({folder / "link.txt"})),
              "there is nothing else to train on");
}

TEST_CASE("links to folders are followed once, and a loop or a broken link is refused") {
  const TempFolder folder;
  folder.write("elsewhere/b.txt", "b");
  folder.write("data/v2/a.txt", "a");
  std::filesystem::create_directory_symlink("../elsewhere", folder / "data/more");
  std::filesystem::create_directory_symlink("v2", folder / "data/latest");
  CHECK(text_of(folder / "data") == "|b|a");
  std::filesystem::create_directory_symlink("../data", folder / "elsewhere/back");
  CHECK_FAILS(text_of(folder / "data"), "more/back: this link leads back");
  std::filesystem::remove_all(folder / "elsewhere");
  CHECK_FAILS(text_of(folder / "data"), "more: this link leads to nothing");
}

TEST_CASE("JSON gives the same documents as lines, as one array and as indented objects") {
  const TempFolder folder;
  const std::array<std::string, 9> pieces{"\"", "\\", "[", "]", "{", "}", ",", "\n", std::string(3000, 'a')};
  Rng rng{21};
  for (int round = 0; round < 20; ++round) {
    detail::Json all = detail::Json::array();
    std::string expected, lines, indented;
    for (Index documents = 1 + rng.below(40); documents > 0; --documents) {
      std::string text;
      for (Index i = rng.below(12); i > 0; --i) text += pieces.at(static_cast<std::size_t>(rng.below(9)));
      all.push_back({{"meta", {{"tags", {text, 1}}}}, {"text", text}});
      expected += "|" + text;
      lines += all.back().dump() + "\n";
      indented += all.back().dump(2) + "\n";
    }
    for (const std::string& form : {lines, indented, all.dump(), "\xEF\xBB\xBF\r\n" + all.dump(4) + "\r\n"}) {
      CHECK(text_of(folder.write("a.json", form)) == expected);
      CHECK(text_of(folder.write("data", form), {.detects_json = true}) == expected);
    }
  }
  CHECK_FAILS(text_of(folder.write("a.json", R"([{"text": "a"}, {"text": "b")")), "ends inside item 2");
  CHECK_FAILS(text_of(folder.write("a.json", R"([{"text": "a"}, "b"])")), "item 2: expected a JSON object");
  CHECK_FAILS(text_of(folder.write("a.json", R"([{"text": "a"}] [])")), "after the end of the array");
  CHECK_FAILS(text_of(folder.write("a.json", "[]")), "it has 0 tokens");
  CHECK(text_of(folder.write("a.txt", "[Chapter 1] {a}"), {.detects_json = true}) == "[Chapter 1] {a}");
}

TEST_CASE("UTF-16 with no byte-order mark is not taken for UTF-8") {
  const TempFolder folder;
  const io::Path file = folder.write("a.txt", bytes_of<char16_t>({u'h', u'i'}));
  CHECK_FAILS(text_of(file), "--encoding utf-16le");
  CHECK(text_of(file, {.encoding = "utf-16le"}) == "hi");
}

TEST_CASE("wide ids with no header are noticed, and narrow ones never raise that alarm") {
  const TempFolder folder;
  Rng rng{4};
  for (const Index vocab : {2, 4, 12, 65, 50257, 151936}) {
    INFO(vocab);
    std::vector<Index> ids(400);
    for (Index& id : ids) id = vocab == 2 ? 1 - rng.below(3) / 2 : rng.below(vocab);
    const io::Path wide = folder.write("wide.bin", bytes_of(std::vector<std::uint32_t>(ids.begin(), ids.end())));
    CHECK_FAILS(data::open_token_file(wide), "--token-bits 32");
    std::vector<Index> read(ids.size());
    data::open_token_file(wide, 32).read(0, read);
    CHECK(read == ids);
    CHECK_FAILS(data::open_token_file(folder.write("long.bin", bytes_of(ids))), "64 bits");
    const io::Path narrow =
        folder.write("narrow.bin", bytes_of(std::vector<std::uint16_t>(ids.begin(), ids.end())));
    CHECK(data::open_token_file(narrow).size() == 400);
  }
}

}  // namespace
}  // namespace gradus::testing
