// --minutes, --size, a sampled softmax and a pruned mask: each run repeats and resumes exactly.

#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a run with a dial repeats from its config.toml, resumes to the same bits, and is scored in full") {
  const Workspace work;
  work.write("val.txt", contents(work / "text.txt").substr(0, 400));
  const std::string small = "--layers 1 --dim 32 --batch 8 ";
  for (const std::string& flags :
       {small + "--minutes 0.02", std::string("--size 20k --steps 9"),
        small + "--steps 30 --sampled-classes 64 --arch modern --bigrams 99",
        small + "--steps 30 --sampled-classes 64 --ffn dsmfn:preset=sparse --mask-documents --accumulate 2"}) {
    INFO(flags);
    const std::string command =
        "train_gpt --data text.txt --val val.txt --context 16 --sample-tokens 0 --json --out parts " + flags;
    work.run(command + " --overwrite --stop-after 4").json();
    const Json resumed = work.run(command + " --resume").json();
    const Json whole = work.run("train_gpt --config parts/config.toml --json --overwrite --out whole").json();
    CHECK(resumed["steps"] == whole["steps"]);
    CHECK(contents(work / "parts/model/model.safetensors") == contents(work / "whole/model/model.safetensors"));
    const double scored = work.run("evaluate whole --data val.txt --json").json()["loss"];
    CHECK(scored == doctest::Approx(whole["val_loss"].get<double>()).epsilon(1e-4));
    const bool is_sampled = flags.find("sampled") != std::string::npos;
    CHECK((contents(work / "whole/metrics.jsonl").find("\"sampled_classes\": 64") != std::string::npos) ==
          is_sampled);
  }
  CHECK(Json::parse(contents(work / "whole/model/config.json"))["ffn_options"]["mask"] == "none");
}

TEST_CASE("a softmax is sampled by default only for a small new model with many ids") {
  const Workspace work;
  const auto classes = [&](const std::string& flags) {
    work.train("--steps 1 --overwrite " + flags).json();
    const std::string config = contents(work / flags.substr(flags.rfind(' ') + 1) / "config.toml");
    return std::stoi(config.substr(config.find("sampled-classes = ") + 18));
  };
  CHECK(classes("--out a") == 0);
  CHECK(classes("--vocab 16384 --out b") > 0);
  CHECK(classes("--init b --out c") == 0);
  CHECK(classes("--vocab 16384 --layers 11 --dim 32 --out d") == 0);

  const auto flops_per_token = [&](const std::string& flags) {
    const Json result = work.train("--steps 1 --dim 32 --vocab 1000 --out e --overwrite " + flags).json();
    return result["flops"].get<double>() / result["tokens"].get<double>();
  };
  const double mean_sample = 0.6 * 64 + 0.25 * 128 + 0.11 * 256 + 0.04 * 1000;
  CHECK(flops_per_token("") - flops_per_token("--sampled-classes 64") ==
        doctest::Approx(6 * 32 * (1000 - mean_sample)));
  for (const auto& [flags, cause] :
       std::map<std::string, std::string>{{"--sampled-classes 100", "multiple of 64"},
                                          {"--minutes 1 --steps 3", "leave out --steps"},
                                          {"--size big", "as in 250k"},
                                          {"--size 1M --layers 2 --dim 64", "one of them"},
                                          {"--size 1M --init b", "for a new model"}})
    CHECK(work.run("train_gpt --data text.txt " + flags).fails_with(2, cause));
}

}  // namespace
}  // namespace gradus::testing
