#include "gradus/data/corpus.hpp"

#include "support/files.hpp"

namespace gradus::testing {
namespace {

using Ids = std::vector<Index>;

Ids all_of(const data::TokenStream& tokens) {
  Ids ids(static_cast<std::size_t>(tokens.size()));
  tokens.read(0, ids);
  return ids;
}

Ids tokens_at(const std::vector<io::Path>& paths) { return all_of(data::read_tokens(data::Sources::find(paths))); }

TEST_CASE("one text is used as it is, and several each follow an end-of-text id") {
  const TempFolder folder;
  folder.write("b.txt", "b");
  folder.write("a/z.md", "\xEF\xBB\xBFz\r\n");
  folder.write("empty.txt", "");
  folder.write(".hidden", "\xFF");
  folder.write(".git/config", "\xFF");
  CHECK(tokens_at({folder / "b.txt"}) == Ids{'b'});
  CHECK(tokens_at({folder.path()}) == Ids{256, 'z', '\n', 256, 'b'});
  CHECK(tokens_at({folder / "b.txt", folder / "a"}) == Ids{256, 'b', 256, 'z', '\n'});
  CHECK_FAILS(tokens_at({folder / "empty.txt"}), "empty.txt: the file is empty");
  CHECK_FAILS(tokens_at({folder / "c.txt"}), "c.txt: there is no such file");
  CHECK_FAILS(tokens_at({folder / "b.txt", folder.write("t.bin", "ab")}), "cannot be mixed");
}

TEST_CASE("the three token formats are read") {
  const TempFolder folder;
  const auto narrow = bytes_of<std::uint16_t>({7, 50256, 0});
  CHECK(tokens_at({folder.write("a.bin", narrow)}) == Ids{7, 50256, 0});
  CHECK(tokens_at({folder.write("a.bin", llmc_header(20240520, 1, 3) + narrow)}) == Ids{7, 50256, 0});
  CHECK(tokens_at({folder.write("a.bin", llmc_header(20240801, 7, 2) +
                                             bytes_of<std::uint32_t>({128000, 65536}))}) == Ids{128000, 65536});
}

TEST_CASE("a damaged token file gives an error that names it and the numbers") {
  const TempFolder folder;
  const auto open = [&](const std::string& bytes) { return data::open_token_file(folder.write("a.bin", bytes)); };
  CHECK_FAILS(open(""), "a.bin: the file is empty");
  CHECK_FAILS(open("abc"), "a.bin: the file is truncated");
  CHECK_FAILS(open(llmc_header(20240520, 1, 3) + "abcd"), "promises 3 tokens in 1030 bytes, and it has 1028");
  CHECK_FAILS(open(llmc_header(20240520, 1, 3).substr(0, 8)), "truncated");
  CHECK_FAILS(open(llmc_header(20240520, 2, 0)), "version 2");
  CHECK_FAILS(open("version https://git-lfs.github.com/spec/v1\n\n"), "Git LFS pointer");
  CHECK_FAILS(open(bytes_of<std::uint16_t>({1, 300, 2})).verify(257),
              "a.bin: it holds the token id 300, but the vocabulary has only 257");
}

TEST_CASE("a folder's shards join in order, and its validation files are held out") {
  const TempFolder folder;
  folder.write("web_train_000002.bin", bytes_of<std::uint16_t>({4, 5}));
  folder.write("web_train_000001.bin", llmc_header(20240520, 1, 3) + bytes_of<std::uint16_t>({1, 2, 3}));
  folder.write("web_val_000000.bin", bytes_of<std::uint16_t>({8, 9}));
  folder.write("README.md", "not data");
  const data::Corpus corpus = data::read_corpus(data::Sources::find({folder.path()}));
  CHECK(all_of(corpus.train) == Ids{1, 2, 3, 4, 5});
  CHECK(all_of(corpus.train.slice(2, 4)) == Ids{3, 4});
  CHECK(all_of(corpus.validation) == Ids{8, 9});
  CHECK(tokens_at({folder.path()}) == Ids{8, 9});
  CHECK_FAILS(corpus.train.slice(3, 6), "inside 5 tokens");
}

TEST_CASE("validation is the last tenth, up to a cap") {
  const TempFolder folder;
  const auto split = [&](std::uintmax_t tokens) {
    std::filesystem::resize_file(folder.write("a.bin", ""), 2 * tokens);
    const data::Corpus corpus = data::read_corpus(data::Sources::find({folder / "a.bin"}));
    return Ids{corpus.train.size(), corpus.validation.size()};
  };
  CHECK(split(1'115'394) == Ids{1'003'854, 111'540});
  CHECK(split(5'000'000'000) == Ids{5'000'000'000 - 1'048'576, 1'048'576});
}

TEST_CASE("the fingerprint follows the tokens") {
  const auto fingerprint = [](const Ids& ids) { return data::as_token_stream(ids).verify(100000); };
  CHECK(fingerprint({1, 70000, 3}) == fingerprint({1, 70000, 3}));
  CHECK(fingerprint({1, 70000, 3}) != fingerprint({1, 70000 - 65536, 3}));
  CHECK(fingerprint({1, 2}) != fingerprint({1, 2, 0}));
}

}  // namespace
}  // namespace gradus::testing
