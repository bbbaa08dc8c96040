#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a run that stops and resumes in every phase of the mask equals an unbroken one") {
  const Workspace work;
  for (const char* choices :
       {"--dtype bf16 --mask learned",
        "--dtype f32 --optimizer adamw --arch gpt2 --density 0.5 --combine sum --accumulate 2",
        "--dtype bf16 --ffn dsmfn:mask=real:mask_start=0.1:l1=300:active=2:router=linear"}) {
    const std::string flags = fmt::format("{} --steps 20 --dropout 0.1 --eval-every 6 --overwrite ", choices);
    const Json unbroken = work.train(flags + "--out unbroken").json();
    work.train(flags + "--out broken --stop-after 1").json();
    for (const int stop : {6, 12, 13, 17, 20})
      work.run(fmt::format("train_gpt --resume --out broken --json --stop-after {}", stop)).json();
    const Json again = work.run("train_gpt --resume --out broken --json").json();
    CHECK(work.are_identical("unbroken", "broken"));
    for (const char* key : {"train_loss", "val_loss", "sample"}) CHECK(again[key] == unbroken[key]);
  }
}

TEST_CASE("Ctrl-C and SIGTERM save, and a second process is refused") {
  const Workspace work;
  const std::string flags = "--steps 100000 --eval-every 1000 --resume ";
  for (const int number : {SIGINT, SIGTERM}) {
    const std::string run = fmt::format("run{}", number);
    const pid_t child = work.start(std::string("exec ") + Workspace::kTrain + flags + "--out " + run, "child");
    work.wait_for_steps(run);
    CHECK(work.train("--overwrite --out " + run).fails_with(2, "another process"));
    kill(child, number);
    const Outcome outcome = work.wait(child, "child");
    CHECK(outcome.fails_with(128 + number, "--resume"));
    CHECK(exists(
        work / run /
        fmt::format("checkpoints/step_{:09}.safetensors", Json::parse(outcome.output)["steps"].get<Index>())));
  }
}

TEST_CASE("a signal abandons a step of many passes, and the run goes on as if unbroken") {
  const Workspace work;
  const std::string flags = "--layers 1 --dim 16 --batch 1 --accumulate 400 --dropout 0.1 --steps 3 --threads 1 ";
  work.train(flags + "--out calm").json();
  const pid_t child = work.start(std::string("exec ") + Workspace::kTrain + flags + "--out run");
  work.wait_for_steps("run", 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  kill(child, SIGTERM);
  work.wait(child);
  work.run("train_gpt --resume --out run --json").json();
  CHECK(work.are_identical("calm", "run"));

  // A step that would take hours
  const pid_t slow =
      work.start(std::string("exec ") + Workspace::kTrain + "--layers 40 --batch 1 --accumulate 300000 --out slow");
  while (!exists(work / "slow/model")) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  kill(slow, SIGTERM);
  CHECK(Json::parse(work.wait(slow).output)["steps"] == 0);
}

TEST_CASE("a signal puts a validation off until the run resumes") {
  const Workspace work;
  std::string text;
  for (int i = 0; i < 4; ++i) text += contents(work / "text.txt");
  work.write("long.txt", text);
  for (const int steps : {1, 2}) {
    const std::string flags =
        fmt::format("--steps {} --layers 1 --dim 16 --val long.txt --eval-every 1 --eval-tokens 0 ", steps);
    work.train(flags + "--overwrite --out calm").json();
    std::filesystem::remove_all(work / "run");
    const pid_t child = work.start(std::string("exec ") + Workspace::kTrain + flags + "--out run");
    work.wait_for_steps("run", 0);
    kill(child, SIGTERM);
    work.wait(child);
    work.run("train_gpt --resume --out run --json").json();
    CHECK(work.are_identical("calm", "run"));
  }
}

TEST_CASE("a full disk or a damaged checkpoint loses nothing older") {
  const Workspace work;
  work.train("--steps 12 --out calm").json();
  work.train("--steps 12 --save-every 4 --stop-after 8 --out run").json();
  const io::Path newest = "run/checkpoints/step_000000008.safetensors";
  std::string saved = contents(work / newest);
  CHECK(work.run("ulimit -f 100 && train_gpt --resume --out run").fails_with(1, "cannot write"));
  CHECK(contents(work / newest) == saved);

  saved.back() ^= 1;
  work.write(newest, saved);
  CHECK(work.run("train_gpt --resume --out run").fails_with(0, "Resuming run at step 4"));
  CHECK(work.are_identical("calm", "run"));
}

TEST_CASE("a loss that is not finite ends the run and keeps the last good checkpoint") {
  const Workspace work;
  CHECK(
      work.train("--steps 50 --optimizer sgd --lr 1e38 --clip 0 --out run").fails_with(1, "step 2 gave a loss of"));
  CHECK(work.train("--steps 50 --optimizer sgd --lr 1e38 --clip 0 --save-every 1 --out eager")
            .fails_with(1, "step 1"));
  for (const char* run : {"run", "eager"}) {
    CHECK(work.run(fmt::format("evaluate {} --data text.txt --json", run)).json()["loss"] < 6);
  }
}

TEST_CASE("a conflicting flag or changed data is named, and harms nothing") {
  const Workspace work;
  work.train("--steps 8 --stop-after 4 --out run").json();
  const auto files = [&] {
    return contents(work / "run/config.toml") + contents(work / "run/metrics.jsonl") +
           contents(work / "run/model/model.safetensors");
  };
  const std::string before = files();
  CHECK(work.train("--out run").fails_with(2, "--resume"));
  CHECK(work.train("--out run --resume --lr 0.5").fails_with(2, "--lr 0.5 conflicts with the run in run"));
  CHECK(work.train("--out run --resume --density 0.5").fails_with(2, "density=0.5"));
  CHECK(work.train("--out run --resume --batch 4").fails_with(2, "--accumulate must stay 8"));
  CHECK(work.train("--out run --overwrite --heads 5").fails_with(2, "heads"));
  CHECK(work.train("--out run --overwrite --val missing.txt").fails_with(2, "missing.txt"));
  CHECK(work.run("train_gpt --out nowhere --resume").fails_with(2, "no run in nowhere"));
  std::filesystem::copy(work / "text.txt", work / "moved.txt");
  work.write("text.txt", "X" + contents(work / "moved.txt").substr(1));
  CHECK(work.train("--out run --resume").fails_with(2, "is not what the run in run was trained"));
  CHECK(files() == before);

  work.write("run/notes.txt", "mine");
  CHECK(work.run("train_gpt --out run --resume --data moved.txt --batch 4 --accumulate 2 --dtype auto --json")
            .json()["steps"] == 8);
  CHECK(work.train("--out run --overwrite --steps 1").json()["steps"] == 1);
  CHECK(contents(work / "run/notes.txt") == "mine");
}

}  // namespace
}  // namespace gradus::testing
