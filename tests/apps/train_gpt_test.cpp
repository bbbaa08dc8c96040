#include "gradus/io/safetensors.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a run learns, and leaves a model that evaluate and generate agree with") {
  const Workspace work;
  const Json result = work.train("--steps 150 --out run").json();
  CHECK(result["steps"] == 150);
  CHECK(result["tokens"] == 150 * 8 * 16);
  for (const char* key : {"parameters", "train_loss", "tokens_per_s", "seconds"}) CHECK(result.at(key) > 0);
  // One of 7 words of 6.3 bytes on average: no model can beat ln 7 / 6.3 = 0.31 by much, and letter counts
  // give 2.9.
  CHECK(result["val_loss"] > 0.25);
  CHECK(result["val_loss"] < 0.6);
  CHECK_CLOSE(result["val_bits_per_byte"].get<double>() * std::numbers::ln2, result["val_loss"].get<double>(),
              1e-12);

  const std::string text = contents(work / "text.txt");
  std::vector<std::uint16_t> last_tenth;
  for (const char byte : text.substr(text.size() * 9 / 10)) last_tenth.push_back(static_cast<unsigned char>(byte));
  work.write("val.bin", bytes_of(last_tenth));
  const Json score = work.run("evaluate run/model --data val.bin --json").json();
  CHECK(score["tokens"] == last_tenth.size() - 1);
  CHECK_CLOSE(score["loss"].get<double>(), result["val_loss"].get<double>(), 1e-6);

  const Json greedy = work.run("generate run --prompt 'the gra' --tokens 6 --temperature 0 --json").json();
  CHECK(greedy["text"] == "dient ");
  CHECK(greedy["ids"] == Json{'d', 'i', 'e', 'n', 't', ' '});
  CHECK(work.run("generate run --prompt caf --tokens 1 --top-k 1").output == "caf\uFFFD\n");
  const auto drawn = [&](int seed) {
    return work.run(fmt::format("generate run --tokens 80 --seed {}", seed)).output;
  };
  CHECK(drawn(1) == drawn(1));
  CHECK(drawn(1) != drawn(2));
}

TEST_CASE("training gives the same bits on 1, 2 and 5 threads") {
  const Workspace work;
  for (const char* dtype : {"f32", "bf16"}) {
    for (const int threads : {1, 2, 5}) {
      work.train(
              fmt::format("--dim 96 --context 80 --steps 6 --dropout 0.1 --dtype {0} --threads {1} --out {0}-{1}",
                          dtype, threads))
          .json();
      if (threads > 1) CHECK(work.are_identical(fmt::format("{}-1", dtype), fmt::format("{}-{}", dtype, threads)));
    }
  }
}

TEST_CASE("accumulation sees the same samples and makes the same update") {
  const Workspace work;
  const std::string flags = "--steps 3 --dtype f32 --optimizer sgd --dropout 0.1 ";
  work.train(flags + "--out whole").json();
  work.train(flags + "--batch 2 --accumulate 4 --out parts").json();
  const io::Safetensors whole(work / "whole/model/model.safetensors"),
      parts(work / "parts/model/model.safetensors");
  for (const char* name :
       {"embed_tokens.weight", "layers.0.self_attn.v_proj.weight", "layers.1.mlp.down_proj.weight"}) {
    CHECK_CLOSE(parts.read(std::string("model.") + name), whole.read(std::string("model.") + name),
                kTolerance<float>);
  }
}

TEST_CASE("config.toml repeats a run, whatever its paths hold") {
  const Workspace work;
  std::filesystem::copy(work / "text.txt", work / "a \"b\" #1\\é.txt");
  work.run(
          R"(train_gpt --data 'a "b" #1\é.txt' --preset quick --dim 32 --steps 5 --density 0.5 --seed 3 --out first --json)")
      .json();
  work.run("train_gpt --config first/config.toml --out second --json").json();
  CHECK(work.are_identical("first", "second"));
  CHECK(work.run("train_gpt --config first/config.toml --steps 2 --json").json()["run"] == "runs/run-1");
}

TEST_CASE("with no data it trains on a fixed text") {
  const Workspace work;
  CHECK(work.run("train_gpt --preset quick --steps 4 --stop-after 2 --json").json()["complete"] == false);
  // What release 0.1 wrote there, by POSIX's cksum
  CHECK(work.run("cksum <runs/run-1/corpus.txt").output == "1876363917 1431812\n");
  CHECK(work.run("train_gpt --resume --json").json()["steps"] == 4);
}

TEST_CASE("token files train with a vocabulary size in place of a tokenizer") {
  const Workspace work;
  std::vector<std::uint32_t> ids(200);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = 65534 + i % 4;
  work.write("set/train.bin", llmc_header(20240801, 7, 200) + bytes_of(ids));
  work.write("set/val.bin", llmc_header(20240801, 7, 200) + bytes_of(ids));
  const std::string command =
      "train_gpt --data set --layers 1 --dim 8 --context 4 --batch 2 --steps 2 --out run --json ";
  CHECK(work.run(command).fails_with(2, "--vocab"));
  CHECK(work.run(command + "--vocab 65536").fails_with(2, "train.bin: it holds the token id 65536"));
  CHECK(work.run(command + "--vocab 65538").json()["val_bits_per_byte"].is_null());
  CHECK(work.run("evaluate run --data set --json").json()["tokens"] == 199);
  CHECK(work.run("generate run").fails_with(2, "--tokenizer"));
}

TEST_CASE("the program's default layer is the library's, and is stored") {
  const Workspace work;
  const auto layer = [&](const std::string& flags) {
    work.train("--steps 1 --overwrite --out run " + flags).json();
    const std::string config = contents(work / "run/config.toml");
    const std::size_t start = config.find("\nffn = \"") + 8;
    return config.substr(start, config.find('"', start) - start);
  };
  CHECK(nn::Variant(layer("")).text("mask") == "soft");
  CHECK(layer("--ffn dsmfn") == nn::resolve({}).ffn);
  CHECK(layer("--branches 4") == nn::resolve({}).ffn);
  CHECK(layer("--density 0.5") == nn::resolve({.ffn = "dsmfn:density=0.5"}).ffn);
  CHECK(layer("--arch modern --bigrams 11") == "relu2");
}

TEST_CASE("--init starts from a model, and keeps its mask") {
  const Workspace work;
  const Json first = work.train("--mask learned --steps 30 --out first").json();
  CHECK(
      work.run("train_gpt --data text.txt --init first --batch 8 --steps 0 --out same --json").json()["val_loss"] ==
      first["val_loss"]);
  CHECK(work.run("train_gpt --data text.txt --init first --steps 30 --out tuned --json").json()["val_loss"] <
        first["val_loss"]);
  const auto mask = [&](const char* run) {
    return io::Safetensors(work / run / "model/model.safetensors").read("model.layers.0.mlp.mask");
  };
  CHECK(mean(mask("first")).item() == 0.75);
  CHECK_SAME(mask("tuned"), mask("first"));
  CHECK(work.train("--init first --layers 3").fails_with(2, "--layers 3 conflicts with the model"));
}

TEST_CASE("with --mask-documents, a document's loss does not depend on the one before it") {
  const Workspace here;
  const auto write = [&](const char* name, const std::vector<std::string>& texts) {
    std::string lines;
    for (const std::string& text : texts) lines += Json{{"text", text}}.dump() + "\n";
    here.write(name, lines);
  };
  write("data.jsonl", std::vector<std::string>(200, "the gradient"));
  const std::string flags = "--data data.jsonl --steps 20 --dtype f32 ";
  here.train(flags + "--mask-documents --out masked").json();
  here.train(flags + "--mask-documents --out parts --stop-after 7").json();
  here.run("train_gpt --resume --out parts --json").json();
  CHECK(here.are_identical("masked", "parts"));
  here.train(flags + "--out plain --stop-after 7").json();
  CHECK(here.run("train_gpt --resume --out plain --mask-documents").fails_with(2, "conflicts"));
  CHECK(here.train("--steps 1 --mask-documents --out one").errors.find("one document") != std::string::npos);

  write("first.jsonl", {"the", "grad", "ient"});
  write("swapped.jsonl", {"grad", "the", "ient"});
  const auto difference = [&](const std::string& more) {
    const auto loss = [&](const std::string& file) {
      return here.run("evaluate masked --json --dtype f32 --data " + file + more).json()["loss"].get<double>();
    };
    return std::abs(loss("first.jsonl") - loss("swapped.jsonl"));
  };
  CHECK(difference("") < 1e-5);
  CHECK(difference(" --mask-documents=false") > 1e-3);
}

}  // namespace
}  // namespace gradus::testing
