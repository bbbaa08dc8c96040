#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a modern model resumes exactly, and opens in every program") {
  const Workspace work;
  const std::string flags = "--arch modern --bigrams 300 --embedding-norm=false --steps 12 ";
  const Json whole = work.train(flags + "--out whole").json();
  work.train(flags + "--out parts --stop-after 5").json();
  work.train(flags + "--out parts --resume").json();
  CHECK(contents(work / "whole/model/model.safetensors") == contents(work / "parts/model/model.safetensors"));

  const Json config = Json::parse(contents(work / "whole/model/config.json"));
  CHECK(config["model_type"] == "gradus");
  CHECK(config["gradus_format"] == 2);
  CHECK((config["key_offset"] == true && config["embedding_norm"] == false && config["bigrams"] == 300));
  CHECK(work.run("generate whole --tokens 40 --json").json()["ids"].size() == 40);
  CHECK(work.run("inspect whole --prompt abcabc --out page.html --json").json()["tokens"] == 6);
  const Json kept = work.run("train_gpt --init whole --data text.txt --steps 0 --out kept --json").json();
  CHECK(kept["parameters"] == whole["parameters"]);
  CHECK(work.run("evaluate kept --data text.txt --dtype f32 --json").json()["loss"] ==
        work.run("evaluate whole --data text.txt --dtype f32 --json").json()["loss"]);
}

TEST_CASE("a modern model's gradients pass gradcheck, to the second order") {
  const Workspace work;
  for (const char* order : {"1", "2"})
    CHECK(
        work.run(std::string(
                     "gradcheck --arch modern --bigrams 50 --dim 16 --kv-heads 2 --context 6 --small 8 --order ") +
                 order)
            .status == 0);
}

TEST_CASE("a new run gets the program's recipe, and a stored config keeps its own") {
  const Workspace work;
  work.train("--steps 1 --out new").json();
  CHECK(contents(work / "new/config.toml").find("neuron-beta2 = 0.95") != std::string::npos);
  work.train("--steps 1 --neuron-beta2 0 --out plain").json();
  work.run("train_gpt --config plain/config.toml --out again --json").json();
  CHECK(contents(work / "again/config.toml").find("neuron-beta2 = 0\n") != std::string::npos);
}

}  // namespace
}  // namespace gradus::testing
