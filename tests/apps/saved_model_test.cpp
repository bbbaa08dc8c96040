#include "gradus/data/tokenizer.hpp"
#include "support/programs.hpp"

// What is saved is what was scored.

namespace gradus::testing {
namespace {

/// Texts, records and examples, each with a part that validates, and a model whose tokenizer has a start token.
struct MixedWorkspace : Workspace {
  MixedWorkspace() {
    const std::string text = contents(*this / "text.txt");
    std::istringstream lines(text);
    std::map<std::string, std::string> files{{"train.csv", "id,body\n"}, {"val.csv", "id,body\n"}};
    int number = 0;
    for (std::string line; std::getline(lines, line); ++number) {
      const std::string split = number % 5 == 0 ? "val" : "train";
      files[split + ".txt"] += line + "\n";
      files[split + ".jsonl"] += Json{{"text", line}}.dump() + "\n";
      files[split + ".csv"] += fmt::format("{},{}\n", number, line);
      files[split + ".pairs.jsonl"] +=
          Json{{"prompt", std::to_string(number)}, {"completion", "flows"}}.dump() + "\n";
    }
    for (const auto& [name, bytes] : files) write(name, bytes);

    Json tokenizer = Json::parse(data::Tokenizer::bytes().to_json());
    tokenizer["added_tokens"].push_back({{"id", 257}, {"content", "<s>"}, {"special", true}});
    tokenizer["post_processor"] = Json::parse(R"({"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [257], "tokens": ["<s>"]}}})");
    write("starts.json", tokenizer.dump());
    train("--tokenizer starts.json --ffn swiglu --steps 10 --save-dtype bf16 --out base").json();
  }
};

TEST_CASE("with no flags, evaluate gives a run's validation loss, whatever the run's flags were") {
  const MixedWorkspace work;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Rng rng{seed};
    const auto one_of = [&](const std::vector<std::string>& choices) {
      return choices[rng.below(std::ssize(choices))] + " ";
    };
    const std::string kind = one_of({"txt", "jsonl", "csv", "pairs.jsonl"});
#ifndef GRADUS_WITH_CSV
    if (kind == "csv ") continue;
#endif
    std::string flags = "--data train." + kind + "--val val." + kind + (kind == "csv " ? "--text-field body " : "");
    if (rng.below(2) == 0) {
      flags += "--layers 1 --dim 32 --context 16 " + one_of({"", "--tokenizer starts.json"});
      flags += one_of({"", "--density 0.5", "--ffn gelu --arch gpt2", "--arch modern --bigrams 99", "--window 5",
                       "--ffn dsmfn:active=2:router=linear", "--rope-scaling linear:factor=2", "--max-context 40"});
      flags += one_of({"", "--lr 3 --adam-lr 3 --decay none --eval-every 1"});  // An earlier model is the best.
    } else {
      flags += "--init base " + one_of({"", "--context 12"}) + one_of({"", "--lr 2e-5", "--optimizer muon"});
      flags += one_of({"", "--lora 2", "--freeze mlp", "--ffn dsmfn", "--convert --density 0.5"});
    }
    flags += one_of({"--dtype f32", "--dtype bf16"}) + one_of({"", "", "--save-dtype bf16", "--save-dtype f16"});
    flags += one_of({"", "--mask-documents"}) + one_of({"", "", "--special-tokens=false"});
    flags += one_of({"", "--dropout 0.2"}) + one_of({"", "", "--val-tokens 150"});
    INFO(flags);
    const Json run =
        work.run("train_gpt --steps 6 --batch 4 --sample-tokens 0 --overwrite --out run --json " + flags).json();
    CHECK_CLOSE(work.run("evaluate run --json --data val." + kind).json()["loss"].get<double>(),
                run["val_loss"].get<double>(), 1e-6);
  }
}

TEST_CASE("a text gets one start token, as the model was trained") {
  const MixedWorkspace work;
  work.write("plain.txt", "the");
  work.write("marked.txt", "<s>the");
  const auto scored = [&](const std::string& more) { return work.run("evaluate --json " + more).json()["tokens"]; };
  CHECK(scored("base --data plain.txt") == 3);
  CHECK(scored("base --data marked.txt") == 3);
  CHECK(scored("base --data plain.txt --special-tokens=false") == 2);
  work.train("--tokenizer starts.json --special-tokens=false --steps 1 --out bare").json();
  CHECK(scored("bare --data plain.txt") == 2);
  const auto sample = [&](const std::string& prompt) {
    return work.run("generate base --tokens 30 --json --prompt '" + prompt + "'").json()["ids"];
  };
  CHECK(sample("<s>the") == sample("the"));
}

TEST_CASE("a run may not shadow a model, round the only copy of its base, or apply an adapter twice") {
  const Workspace work;
  work.train("--steps 2 --ffn swiglu --out base").json();
  const std::string weights = contents(work / "base/model/model.safetensors");
  CHECK(work.train("--init base/model --out base/model --overwrite").fails_with(2, "choose another --out"));
  CHECK(work.train("--init base --out base --overwrite --freeze mlp --save-dtype bf16")
            .fails_with(2, "the only copy"));
  CHECK(contents(work / "base/model/model.safetensors") == weights);

  work.train("--init base --lora 2 --lr 0.01 --steps 3 --keep last --out tuned").json();
  CHECK(work.train("--init tuned --adapter tuned").fails_with(2, "trained on other weights"));
  work.train("--init base --adapter tuned --steps 1").json();
}

TEST_CASE("no program reads a model whose replacement was interrupted") {
  const Workspace work;
  work.train("--steps 1 --out run").json();
  work.train("--steps 1 --seed 1 --out run/.gradus-whole").json();
  std::filesystem::rename(work / "run/.gradus-whole/model/model.safetensors", work / "run/model/model.safetensors");
  for (const char* command : {"evaluate run --data text.txt", "evaluate run/model --data text.txt", "generate run",
                              "inspect run --out a.html", "gradcheck run", "train_gpt --init run --data text.txt",
                              "prepare text.txt --tokenizer run --out tokens"})
    CHECK(work.run(command).fails_with(2, "its replacement did not finish"));
}

TEST_CASE("files that people share hold no absolute path") {
  const Workspace work;
  const std::string here = work.path().string(), data = " --data " + here + "/text.txt ";
  work.train("--steps 1 --out base" + data).json();
  work.train("--steps 1 --lora 2 --out tuned --init " + here + "/base" + data).json();
  work.run("compare_ffn --seeds 1 --steps 1 --layers 1 --dim 16 --json --out " + here + "/ffn" + data).json();
  work.run("inspect --json --out page.html " + here + "/tuned").json();
  for (const char* name :
       {"tuned/adapter/adapter_config.json", "tuned/adapter/adapter_model.safetensors", "tuned/model/config.json",
        "tuned/model/model.safetensors", "ffn/report.html", "ffn/results.csv", "ffn/runs.csv", "page.html"}) {
    INFO(std::string(name));
    CHECK(contents(work / name).find(here) == std::string::npos);
  }
}

}  // namespace
}  // namespace gradus::testing
