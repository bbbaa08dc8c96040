#include <map>
#include <set>

#include "support/programs.hpp"

// A program removes or replaces only what Gradus wrote, and only once the replacement is whole.
namespace gradus::testing {
namespace {

constexpr const char* kSmallComparison =
    "compare_ffn --data text.txt --variants swiglu,gelu --seeds 1 --steps 1 --layers 1 --dim 16 --context 8 "
    "--json ";

std::map<io::Path, std::string> files_below(const io::Path& folder) {
  std::map<io::Path, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    files[entry.path()] = entry.is_regular_file() ? contents(entry.path()) : "";
  }
  return files;
}

TEST_CASE("another tool's folder is refused by name, and nothing in it changes") {
  const Workspace work;
  for (const std::string name : {"checkpoints/epoch9.pt", "checkpoints/step_000000001.safetensors",
                                 "model/config.json", "model/weights.h5", "metrics.jsonl", "config.toml"}) {
    std::filesystem::remove_all(work / "theirs");
    work.write("theirs/" + name, "{\"step\": 1, \"loss\": 2.5}\n");
    const auto before = files_below(work / "theirs");
    for (const std::string flag : {"", "--resume", "--overwrite"}) {
      CHECK(work.train("--steps 1 --out theirs " + flag).fails_with(2, "theirs/" + name));
    }
    CHECK((files_below(work / "theirs") == before));
  }
}

TEST_CASE("a foreign file under the name of a result is refused by name, and nothing changes") {
  const Workspace work;
  work.train("--steps 0 --out run").json();
  const std::string compare = std::string(kSmallComparison) + "--overwrite --out out";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"corpus.txt", "train_gpt --steps 0 --overwrite --out out"},
      {"corpus.txt", "compare_ffn --out out"},
      {"results.csv", compare},
      {"search.csv", compare},
      {"results.tex", compare},
      {"intervals.svg", compare},
      {"report.html", compare},
      {"page.html", "inspect run --out out/page.html"},
      {"graph.dot", "gradcheck --graph out/graph.dot"},
      {"tokenizer.json", "prepare text.txt --overwrite --out out"},
      {"train_000000.bin", "prepare text.txt --overwrite --out out"}};
  for (const auto& [name, command] : cases) {
    std::filesystem::remove_all(work / "out");
    work.write("out/" + name, "mine");
    const auto before = files_below(work / "out");
    CHECK(work.run(command).fails_with(2, "out/" + name));
    CHECK((files_below(work / "out") == before));
  }
}

TEST_CASE("a user's files inside a run are kept and ignored") {
  const Workspace work;
  work.train("--steps 6 --out calm").json();
  work.train("--steps 6 --stop-after 2 --out run").json();
  const std::string best = contents(work / "calm/checkpoints/step_000000006.safetensors");
  const std::vector<std::string> names{"checkpoints/step_best.safetensors", "checkpoints/step_9.safetensors",
                                       "model/README.md", "model/onnx/model.onnx"};
  for (const std::string& name : names) work.write("run/" + name, best);
  work.write("run/checkpoints/step_000000004.safetensors", "not a checkpoint");

  CHECK(work.run("train_gpt --resume --save-every 1 --out run").fails_with(0, "Resuming run at step 2"));
  CHECK(work.are_identical("calm", "run"));
  work.train("--steps 1 --dim 16 --overwrite --out run").json();
  CHECK(!exists(work / "run/checkpoints/step_000000006.safetensors"));
  for (const std::string& name : names) CHECK(contents(work / "run" / name) == best);
  CHECK(contents(work / "run/checkpoints/step_000000004.safetensors.kept") == "not a checkpoint");

  work.write("run/model/tokenizer_config.json", R"({"chat_template": "mine"})");
  CHECK(work.train("--steps 1 --overwrite --out run").fails_with(2, "run/model/tokenizer"));
}

TEST_CASE("a user's files inside a comparison and a prepared folder are kept") {
  const Workspace work;
  const std::string compare = std::string(kSmallComparison) + "--save-models --overwrite --out ffn ";
  const io::Path model =
      work.run(compare + "--lrs 0.01,0.02").json()["variants"][0]["models"][0].get<std::string>();
  work.write(model / "notes.txt", "mine");
  work.run(compare + "--seed 5 --search none").json();
  CHECK(contents(work / model / "notes.txt") == "mine");
  CHECK(!exists(work / model / "model.safetensors"));
  CHECK(!exists(work / "ffn/search.csv"));
  CHECK(work.train("--overwrite --out ffn").fails_with(2, "holds a comparison"));

  work.write("tokens/.partial/download", "mine");
  for (int round = 0; round < 2; ++round) work.run("prepare text.txt --overwrite --out tokens --json").json();
  CHECK(contents(work / "tokens/.partial/download") == "mine");
}

TEST_CASE("a run stays whole until its replacement is") {
  const Workspace work;
  work.train("--steps 2 --out run").json();
  const auto before = files_below(work / "run");
  const std::string replace = "train_gpt --init run --out run --overwrite --steps 1 ";
  CHECK(work.run("ulimit -f 100 && " + replace + "--data text.txt").fails_with(1, "cannot write"));
  work.write("caf\xE9.txt", contents(work / "text.txt"));
  CHECK(work.run(replace + "--data caf*.txt").fails_with(2, "is not UTF-8"));
  CHECK((files_below(work / "run") == before));
  CHECK(work.run(replace + "--data text.txt --json").json()["steps"] == 1);
}

TEST_CASE("a replacement that a kill interrupted is finished by the next command") {
  const Workspace work;
  work.train("--steps 4 --out calm").json();
  work.train("--steps 9 --dim 16 --out run").json();
  work.train("--steps 4 --stop-after 1 --out run/.gradus-whole").json();
  work.write("run/.gradus-whole/.obsolete", "checkpoints/step_000000009.safetensors\n");
  std::filesystem::rename(work / "run/.gradus-whole/model/config.json", work / "run/model/config.json");
  CHECK(work.run("train_gpt --resume --out run").fails_with(0, "Resuming run at step 1"));
  CHECK(work.are_identical("calm", "run"));
}

TEST_CASE("checkpoints may go through a link to another disk") {
  const Workspace work;
  const bool has_second_disk = std::filesystem::is_directory("/dev/shm");
  const TempFolder disk(has_second_disk ? "/dev/shm" : std::filesystem::temp_directory_path());
  std::filesystem::create_directory(work / "run");
  std::filesystem::create_directory_symlink(disk.path(), work / "run/checkpoints");
  work.train("--steps 2 --out run").json();
  work.train("--steps 1 --overwrite --out run").json();
  CHECK(files_below(disk.path()).size() == 2);
  CHECK(exists(disk / "step_000000001.safetensors"));
}

TEST_CASE("a page goes through a link and into a pipe") {
  const Workspace work;
  work.train("--steps 0 --out run").json();
  std::filesystem::create_symlink("real.html", work / "link.html");
  for (int round = 0; round < 2; ++round) work.run("inspect run --out link.html --json").json();
  CHECK(is_symlink(work / "link.html"));
  CHECK(work.run("mkfifo pipe && { cat pipe >piped.html & } && inspect run --out pipe && wait").status == 0);
  CHECK(is_fifo(work / "pipe"));
  CHECK(contents(work / "real.html").starts_with("<!doctype html>"));
  CHECK(contents(work / "piped.html") == contents(work / "real.html"));
}

TEST_CASE("programs that start together with no --out each get a run") {
  const Workspace work;
  const std::string train = std::string(Workspace::kTrain) + "--steps 2";
  std::vector<pid_t> children;
  for (const char* name : {"a", "b", "c", "d"}) children.push_back(work.start(train, name));
  std::set<std::string> runs;
  for (const pid_t child : children) {
    runs.insert(
        work.wait(child, std::string(1, static_cast<char>('a' + runs.size()))).json()["run"].get<std::string>());
  }
  CHECK(runs.size() == 4);
}

}  // namespace
}  // namespace gradus::testing
