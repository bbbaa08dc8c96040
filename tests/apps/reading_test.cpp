#include "support/programs.hpp"

// The programs read what the user meant, or say why not.
namespace gradus::testing {
namespace {

std::string json_lines(const std::string& field, int count, const std::string& text) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += Json{{field, text}}.dump() + "\n";
  return lines;
}

TEST_CASE("--text-field has effect on a file of any name, or is refused") {
  const Workspace work;
  for (const char* name : {"a.jsonl", "data.txt", "data"}) work.write(name, json_lines("body", 50, "123456789"));
  const Json expected = work.train("--steps 2 --text-field body --data a.jsonl").json();
  for (const std::string name : {"data.txt", "data"}) {
    CHECK(work.train("--steps 2 --text-field body --data " + name).json()["val_loss"] == expected["val_loss"]);
  }
  CHECK(work.run("cat data | prepare /dev/stdin --text-field body --out piped --json").json()["tokens"] == 500);
  for (const std::string command :
       {"train_gpt", "train_gpt --data text.txt", "prepare text.txt --out a", "evaluate runs/run-1 --data text.txt",
        "gradcheck --data text.txt", "gradcheck"}) {
    CHECK(work.run(command + " --text-field body").fails_with(2, "--text-field chooses a field"));
  }
  CHECK(work.train("--steps 0 --data piped --text-field body").fails_with(2, "--text-field chooses a field"));
  CHECK(work.train("--token-bits 32").fails_with(2, "--token-bits is for token files"));
}

TEST_CASE("a flag that cannot have an effect is named") {
  const Workspace work;
  const Outcome outcome = work.train(
      "--steps 0 --device cpu --optimizer sgd --adam-lr 1 --beta2 0.5 --arch gpt2 --rope-theta 5 "
      "--decay none --hold 0.5 --tf32 --no-graph --overwrite --step-tokens 256 --accumulate 3");
  for (const std::string flag :
       {"adam-lr", "beta2", "rope-theta", "hold", "tf32", "no-graph", "overwrite", "accumulate"}) {
    CHECK(outcome.fails_with(0, "--" + flag + " has no effect"));
  }
  CHECK(work.run("prepare text.txt --out a --seed 1").fails_with(0, "--seed has no effect"));
  CHECK(work.run("evaluate runs/run-1 --data a --encoding latin1").fails_with(0, "--encoding has no effect"));
  CHECK(work.train("--steps 0 --out plain").errors.find("no effect") == std::string::npos);
  CHECK(work.run("train_gpt --resume --out plain").errors.find("no effect") == std::string::npos);
}

TEST_CASE("a data set's splits are respected, and a line says what was read") {
  const Workspace work;
  work.write("set/README.md", "---\nlicense: mit\n---\n");
  work.write("set/data/train-00000-of-00002.jsonl", json_lines("text", 30, "123456789"));
  work.write("set/data/train-00001-of-00002.jsonl", json_lines("text", 10, "123456789"));
  work.write("set/data/validation-00000-of-00001.jsonl", json_lines("text", 5, "1234"));
  work.write("set/data/test-00000-of-00001.jsonl", json_lines("text", 7, "12"));
  const Outcome direct = work.train("--steps 2 --data set --out run");
  CHECK(direct.fails_with(
      0, "(2 files, 40 documents): 400 tokens to train on, and 25 to validate, from set/data/validation-"));
  CHECK(direct.fails_with(0, "Left out the test split"));
  CHECK(work.run("evaluate run --data set --json").json()["tokens"] == 24);
  CHECK(work.run("prepare set --out tokens --json").json()["val_tokens"] == 25);
  CHECK(work.train("--steps 2 --data tokens").json()["val_loss"] == direct.json()["val_loss"]);
  CHECK(work.run("prepare set --out share --val-fraction 0.25 --json").json()["val_tokens"] == 100);
}

TEST_CASE("runs and pages inside the data are no data") {
  const Workspace work;
  work.write("project/a.txt", contents(work / "text.txt"));
  const std::string train = "cd project && train_gpt --data . --layers 1 --dim 16 --context 8 --steps 4 --json ";
  const Json first = work.run(train).json();
  work.run("cd project && inspect runs/run-1 --out run.html --json").json();
  work.run(train + "--stop-after 2 --out .").json();
  CHECK(work.run("cd project && train_gpt --resume --out . --json").json()["val_loss"] == first["val_loss"]);
}

TEST_CASE("a run that moved together with its data resumes") {
  const Workspace work;
  work.train("--steps 4 --out calm").json();
  for (const bool says_where : {true, false}) {
    work.write("old/data/text.txt", contents(work / "text.txt"));
    work.train("--steps 4 --stop-after 2 --data old/data/text.txt --out old/runs/a").json();
    if (!says_where) work.run("grep -v '^# Written' old/runs/a/config.toml >a && mv a old/runs/a/config.toml");
    std::filesystem::remove_all(work / "new");
    std::filesystem::rename(work / "old", work / "new");
    if (says_where) work.run("train_gpt --config new/runs/a/config.toml --steps 0 --json").json();
    work.run("train_gpt --resume --out new/runs/a --json").json();
    CHECK(work.are_identical("calm", "new/runs/a"));
  }
}

TEST_CASE("an edit of config.toml is applied if a resumed run allows it, and is otherwise named") {
  const Workspace work;
  work.train("--steps 4 --stop-after 1 --out run").json();
  const std::string original = contents(work / "run/config.toml");
  const auto resume_with = [&](const std::string& before, const std::string& after) {
    work.write("run/config.toml", std::string(original).replace(original.find(before), before.size(), after));
    return work.run("train_gpt --resume --out run");
  };
  CHECK(resume_with("steps = 4", "steps = 8").fails_with(2, "run/config.toml: --steps 8 conflicts"));
  CHECK(resume_with("seed = 0", "val-tokens = 50").fails_with(2, "--val-tokens has changed"));
  CHECK(resume_with("seed = 0", "preset = 'quick'").fails_with(2, "'preset' cannot be set here"));
  CHECK(resume_with("seed = 0", "init = 'other'").fails_with(2, "--init conflicts"));
  CHECK(resume_with("eval-every = 0", "eval-every = 3 # mine").fails_with(0, "step 3/4  loss"));
  CHECK(contents(work / "run/config.toml").find("# mine") != std::string::npos);
}

TEST_CASE("a step whose ids cannot fit is refused with their size") {
  const Workspace work;
  CHECK(work.train("--batch 1000 --accumulate 1000000").fails_with(2, "need 768.0 GB of memory"));
  CHECK(work.train("--batch auto --step-tokens 1000000000000000").fails_with(2, "the ids of a step"));
  CHECK(work.run("compare_ffn --out a --batch 1000000000 --accumulate 1000000").fails_with(2, "the ids of a step"));
}

TEST_CASE("a damaged model, or a tokenizer of another size, is refused by name") {
  const Workspace work;
  work.train("--steps 0 --out run").json();
  const std::vector<std::string> commands{"generate run", "evaluate run --data text.txt",
                                          "inspect run --out a.html", "train_gpt --init run --data text.txt",
                                          "gradcheck run"};
  const std::string weights = contents(work / "run/model/model.safetensors");
  std::string damaged = weights;
  damaged[damaged.size() / 2] ^= 1;
  work.write("run/model/model.safetensors", damaged);
  for (const auto& command : commands)
    CHECK(work.run(command).fails_with(2, "model.safetensors: the file is damaged"));
  work.write("run/model/model.safetensors", weights);

  Json larger = Json::parse(contents(work / "run/model/tokenizer.json"));
  larger["added_tokens"][0]["id"] = larger["model"]["vocab"]["<|endoftext|>"] = 257;
  larger["model"]["vocab"]["ab"] = 256;
  work.write("run/model/tokenizer.json", larger.dump());
  for (const auto& command : commands) CHECK(work.run(command).fails_with(2, "tokenizer.json has 258 ids"));

  work.train("--steps 0 --tokenizer run/model/tokenizer.json --out wide").json();
  work.train("--steps 0 --vocab 300 --out padded").json();
  work.run("generate padded --tokens 1 --json").json();
  work.write("wide/model/tokenizer.json", contents(work / "padded/model/tokenizer.json"));
  CHECK(work.run("generate wide").fails_with(2, "tokenizer.json has 257 ids"));
}

/// What a command shows on a terminal.
std::string on_terminal(const Workspace& work, const std::string& command) {
  const detail::File master(posix_openpt(O_RDWR | O_NOCTTY), "the terminal");
  REQUIRE((grantpt(master.descriptor()) == 0 && unlockpt(master.descriptor()) == 0));
  const std::string device = ptsname(master.descriptor());
  const detail::File held_open(open(device.c_str(), O_RDWR | O_NOCTTY), device);
  work.run(fmt::format("{{ {}; echo END; }} >{} 2>&1", command, device));
  std::string shown, piece(4096, '\0');
  while (shown.find("END") == std::string::npos) shown += piece.substr(0, master.read(piece.data(), piece.size()));
  return shown;
}

TEST_CASE("a terminal gets escape sequences as text, and a pipe gets them as they are") {
  const Workspace work;
  work.train("--steps 0 --out run").json();
  const std::string sequences = "\x1b]0;title\a\xC2\x9B", spelled = R"(\x1b]0;title\x07\u009b)";
  const std::string generate = "generate run --tokens 0 --prompt '" + sequences + "'";
  CHECK(work.run(generate).output == sequences + "\n");
  for (const std::string& command : {generate, "prepare '" + sequences + "' --out a"}) {
    const std::string shown = on_terminal(work, command);
    CHECK(shown.find(spelled) != std::string::npos);
    CHECK(shown.find("\x1b]") == std::string::npos);
  }
}

}  // namespace
}  // namespace gradus::testing
