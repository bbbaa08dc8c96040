#include "support/programs.hpp"

// With no flags, held-out text influences nothing, and a default does no harm.

namespace gradus::testing {
namespace {

std::string records(int count, const Json& record) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += record.dump() + "\n";
  return lines;
}

TEST_CASE("the weights and the tokenizer are the same whatever the held-out files say") {
  const Workspace work;
  const std::string text = contents(work / "text.txt");
  std::string flags = "--steps 4 --keep last --overwrite --out run ";
#ifdef GRADUS_WITH_PCRE2
  flags += "--tokenizer bpe:270 ";
#endif
  for (const auto& [held_out, data] : {std::pair{"c/holdout.jsonl", "--data c --val ./c/../c/holdout.jsonl"},
                                       {"c/test.jsonl", "--data c"},
                                       {"c/dev.jsonl", "--data c/*"},
                                       {"c/validation/a.jsonl", "--data c"}}) {
    std::set<std::string> models;
    for (const char letter : {'x', 'y'}) {
      std::filesystem::remove_all(work / "c");
      work.write("c/corpus.jsonl", records(2, {{"text", text}}));
      work.write(held_out, records(9, {{"text", std::string(900, letter)}}));
      work.train(flags + data).json();
      models.insert(contents(work / "run/model/tokenizer.json") + contents(work / "run/model/model.safetensors"));
    }
    INFO(std::string(data));
    CHECK(models.size() == 1);
  }
  CHECK(work.train("--val text.txt").fails_with(2, "nothing else to train on"));
}

#ifdef GRADUS_WITH_PCRE2
TEST_CASE("a tokenizer learns nothing from the end of the data that validates") {
  const Workspace work;
  std::string ending;
  for (int i = 0; i < 60; ++i) ending += " zq";
  work.write("a.txt", contents(work / "text.txt") + ending);
  work.train("--data a.txt --tokenizer bpe:400 --steps 1 --out run").json();
  work.run("prepare a.txt --tokenizer bpe:400 --out tokens --json").json();
  for (const char* file : {"run/model/tokenizer.json", "tokens/tokenizer.json"})
    CHECK(contents(work / file).find("zq") == std::string::npos);
}

TEST_CASE("every program takes prompts and completions") {
  const Workspace work;
  work.write("pairs.jsonlines", records(40, {{"prompt", "the gradient"}, {"completion", " flows"}}));
  const Json direct = work.train("--data pairs.jsonlines --tokenizer bpe:270 --steps 2 --out run").json();
  work.run("prepare pairs.jsonlines --tokenizer bpe:270 --out tokens --json").json();
  CHECK(work.train("--data tokens --steps 2").json()["val_loss"] == direct["val_loss"]);
  CHECK(work.run("gradcheck --data pairs.jsonlines --layers 1 --dim 8 --context 4").status == 0);
}
#endif

TEST_CASE("records in a pipe need their format, and are then what they are in a file") {
  const Workspace work;
  work.train("--steps 1 --out run").json();
  work.write("pairs.jsonl", records(7, {{"prompt", "the "}, {"completion", "back"}}));
  const std::string piped = "cat pairs.jsonl | evaluate run --json --data /dev/stdin ";
  CHECK(work.run(piped).fails_with(2, "--format"));
  const Json score = work.run(piped + "--format jsonl").json();
  CHECK(score["tokens"] == 7 * 5);
  CHECK(score["loss"] == work.run("evaluate run --json --data pairs.jsonl").json()["loss"]);
}

TEST_CASE("a run counts the FLOPs of its products, and not those of its tables") {
  const Workspace work;
  const Json result = work.train("--steps 3 --ffn swiglu --hidden 48 --tie-embeddings false --window 8").json();
  const int weights = 2 * (4 * 32 * 32 + 3 * 32 * 48 + 2 * 32) + 32 + 257 * 32;
  CHECK(result["flops"] == 3 * 8 * 16 * (6 * weights + 2 * 12 * 32 * 6));  // A query sees 6 keys on average.
  CHECK(result["peak_share"].is_null());
}

TEST_CASE("the default length fits the data, and the model is the run's best") {
  const Workspace work;
  const std::size_t train_bytes = contents(work / "text.txt").size() * 9 / 10;
  const auto train_tokens = static_cast<double>(train_bytes);
  CHECK(work.train("--layers 1").json()["steps"] == std::ceil(8 * train_tokens / (8 * 16)));

  Rng rng{3};
  std::string noise;  // All that it can teach, beyond its 8 letters, is wrong elsewhere.
  for (int i = 0; i < 240; ++i) noise += static_cast<char>('a' + rng.below(8));
  work.write("noise.txt", noise);
  const std::string overfit = "--data noise.txt --steps 120 --eval-every 10 ";
  const Json best = work.train(overfit + "--out best").json(), last = work.train(overfit + "--keep last").json();
  double least = kInf;
  std::istringstream lines(contents(work / "best/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);)
    least = std::min(least, Json::parse(line).value("val_loss", kInf));
  CHECK_CLOSE(best["val_loss"].get<double>(), least, 1e-6);
  CHECK(last["val_loss"] > least + 0.5);
  CHECK((best["model_step"] < 120 && last["model_step"] == 120));

  work.train(overfit + "--out parts --stop-after 70").json();
  for (int round = 0; round < 2; ++round) {
    CHECK(work.run("train_gpt --resume --out parts --json").json()["val_loss"] == best["val_loss"]);
    CHECK(work.are_identical("best", "parts"));
  }
}

TEST_CASE("a few steps of any optimiser leave a trained model no worse") {
  const Workspace work;
  const double before = work.train("--steps 150 --ffn swiglu --out base").json()["val_loss"];
  for (const std::string flags : {"--optimizer adamw", "--optimizer muon", "--optimizer sgd", "--ffn dsmfn"}) {
    INFO(flags);
    CHECK(work.train("--init base --steps 4 --keep last " + flags).json()["val_loss"] < before + 0.01);
  }
}

TEST_CASE("the window grows to hold the longest example, unless a flag has set it") {
  const Workspace work;
  work.write("long.jsonl", records(20, {{"prompt", std::string(150, 'a')}, {"completion", "b"}}));
  const Json run = work.run("train_gpt --data long.jsonl --layers 1 --dim 16 --steps 1 --out run --json").json();
  CHECK((run["truncated_examples"] == 0 && run["dropped_examples"] == 0));
  CHECK(work.run("evaluate run --data long.jsonl --json").json()["tokens"] == 20 * 2);
  CHECK(work.run("evaluate run --data long.jsonl --context 64").fails_with(2, "needs a context of 151"));
}

}  // namespace
}  // namespace gradus::testing
