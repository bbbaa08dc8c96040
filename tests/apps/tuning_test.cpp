#include "gradus/io/safetensors.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

const std::string kTune = "train_gpt --data text.txt --init base --batch 4 --steps 8 --sample-tokens 0 --json ";

struct TuningWorkspace : Workspace {
  TuningWorkspace() {
    train("--steps 10 --ffn swiglu --out base").json();
    std::string lines;
    for (int i = 0; i < 30; ++i)
      lines += Json{{"prompt", fmt::format("{}:", i * i)}, {"completion", std::string(i % 5, 'x')}}.dump() + "\r\n";
    write("pairs.jsonl", lines);
  }
};

TEST_CASE("fine-tuning starts with a validation and no checkpoint, with AdamW, and keeps the context") {
  const TuningWorkspace work;
  work.run(kTune + "--lr 1e-5 --context 8 --stop-after 2 --out run").json();
  CHECK(contents(work / "run/metrics.jsonl").starts_with(R"({"step": 0, "val_loss")"));
  CHECK_FALSE(exists(work / "run/checkpoints/step_000000000.safetensors"));
  CHECK(contents(work / "run/config.toml").find("optimizer = \"adamw\"") != std::string::npos);
  const Json scored = work.run("evaluate run --data text.txt --json").json();
  CHECK((scored["context"] == 8 && scored["step"] == 2));
  CHECK(work.run("evaluate run --data text.txt --context 16").status == 0);
  CHECK(work.run("generate run --tokens 1").fails_with(0, "after step 2"));
  CHECK(work.run("inspect run --out a.html --json").json()["step"] == 2);
  CHECK(work.run("train_gpt --resume --out run --qk-norm").fails_with(2, "--qk-norm true conflicts"));
  work.run("train_gpt --resume --out run --json").json();
  CHECK(work.run("generate run --tokens 1 --json").json()["step"].is_null());
}

TEST_CASE("a run that is killed before its first checkpoint starts again") {
  const TuningWorkspace work;
  const pid_t child = work.start("exec " + kTune + "--steps 100000 --out run");
  work.wait_for_steps("run");
  kill(child, SIGKILL);
  work.wait(child);
  work.run("train_gpt --resume --out run --stop-after 3 --json").json();
  work.run(kTune + "--steps 100000 --stop-after 3 --out calm").json();
  CHECK(work.are_identical("run", "calm"));
}

TEST_CASE("frozen weights are in no checkpoint, and a resumed run finds them") {
  const TuningWorkspace work;
  for (const std::string flags : {"--lora 2 --dropout 0.1 ", "--freeze embed_tokens layers.0 "}) {
    INFO(flags);
    work.run(kTune + flags + "--overwrite --out calm").json();
    work.run(kTune + flags + "--overwrite --out run --stop-after 3").json();
    for (const std::string& name : io::Safetensors(work / "run/checkpoints/step_000000003.safetensors").names())
      CHECK(name.find("embed_tokens") == std::string::npos);
    std::filesystem::rename(work / "base", work / "moved");
    const bool is_lora = flags.starts_with("--lora");
    CHECK(exists(work / "run/adapter/adapter_config.json") == is_lora);
    if (is_lora) CHECK(work.run("train_gpt --resume --out run").fails_with(2, "frozen weights are not in"));
    work.run(std::string("train_gpt --resume --out run --json") + (is_lora ? " --init moved" : "")).json();
    CHECK(work.are_identical("run", "calm"));
    std::filesystem::rename(work / "moved", work / "base");
  }
  CHECK(work.run(kTune + "--freeze head").fails_with(2, "--freeze head matches no weight"));
  CHECK(work.run(kTune + "--freeze '*'").fails_with(2, "no weight to train"));
  CHECK(work.run(kTune + "--lora-alpha 4").fails_with(2, "need --lora"));
  CHECK(work.run(kTune + "--lora 2 --lora-targets query").fails_with(2, "q_proj"));
  CHECK(work.run(kTune + "--lora 2 --out base --overwrite").fails_with(2, "would replace them"));
  CHECK(work.train("--lora 2").fails_with(2, "--init"));
}

TEST_CASE("the files that a fine-tuned model copies are ours until the user changes them") {
  const TuningWorkspace work;
  work.write("base/model/chat_template.jinja", "first");
  work.run(kTune + "--out run --stop-after 3").json();
  work.run(kTune + "--out run --stop-after 3 --overwrite").json();
  CHECK(contents(work / "run/model/chat_template.jinja") == "first");
  work.write("run/model/chat_template.jinja", "mine");
  work.run("train_gpt --resume --out run --json").json();
  CHECK(work.run(kTune + "--out run --overwrite").fails_with(2, "chat_template.jinja is in the way"));
  CHECK(contents(work / "run/model/chat_template.jinja") == "mine");
}

TEST_CASE("a step on completions is the same in any passes, and resumes") {
  const TuningWorkspace work;
  const std::string tune = "train_gpt --data pairs.jsonl --init base --steps 8 --lr 0.01 --dtype f32 --json ";
  const double whole = work.run(tune + "--batch 4 --out calm").json()["val_loss"];
  CHECK(work.run(tune + "--batch 1 --accumulate 4 --recompute").json()["val_loss"] ==
        doctest::Approx(whole).epsilon(1e-5));
  work.run(tune + "--batch 4 --out run --stop-after 3").json();
  work.run("train_gpt --resume --out run --json").json();
  CHECK(work.are_identical("run", "calm"));
  CHECK(work.run("evaluate run --data pairs.jsonl --json").json()["tokens"] == 6 * (1 + 2 + 3 + 4 + 5));
  CHECK(work.run(tune + "--context 4").fails_with(2, "the longest example needs --context 8"));
  CHECK(work.run(tune + "--context 4 --truncate").json()["truncated_examples"] > 0);
  CHECK(work.run(tune + "--prompt-field question").fails_with(2, "line 1: there is no field 'question'"));
  work.write("pairs.jsonl", R"({"prompt": "1:", "response": "x"})");
  CHECK(work.run(tune).fails_with(2, "choose one with --completion-field from: prompt, response"));
  work.write("pairs.jsonl", R"({"question": "1:", "completion": "x"})");
  CHECK(work.run(tune).fails_with(2, "choose one with --prompt-field from"));
}

}  // namespace
}  // namespace gradus::testing
