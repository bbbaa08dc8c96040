#include "gradus/io/model_folder.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("gradcheck with no arguments tests every parameter of a DSMFN GPT") {
  const Workspace here;
  const Json result = here.run("gradcheck --json --graph graph.dot").json();
  CHECK(result["passed"] == true);
  CHECK(result["verdict"] == "passed");
  CHECK(result["counts"]["unresolved"] == 0);
  CHECK(result["checks"].size() == 30);
  for (const Json& check : result["checks"]) {
    CHECK(check["status"] == "passed");
    CHECK(check["error"] <= 1e-5);
  }
  CHECK(result["comparisons"].size() >= 3);
  CHECK(result["without_gradient"].empty());
  CHECK(contents(here / "graph.dot").find("label=\"layers.1.mlp\"") != std::string::npos);
}

TEST_CASE("gradcheck prints its verdict first, and does not pass what it cannot resolve") {
  const Workspace here;
  const std::string command = "gradcheck --layers 1 --small 4 --samples 2 --diagnose-tokens 16 --dtype f32 ";
  const Outcome healthy = here.run(command + "--arch gpt2 --ffn gelu");
  CHECK(healthy.status == 0);
  CHECK(healthy.output.starts_with("Passed: 19 passed, 1 untested\n"));  // The keys' bias changes nothing.

  // Rounding hides so small an error in most probes.
  const Outcome text = here.run(command + "--tolerance 1e-11"),
                json = here.run(command + "--tolerance 1e-11 --json");
  CHECK(text.status == 1);
  CHECK(text.output.starts_with("INCONCLUSIVE: "));
  CHECK(json.status == 1);
  const Json result = Json::parse(json.output);
  CHECK(result["verdict"] == "inconclusive");
  CHECK(result["passed"] == false);
  CHECK(result["counts"]["failed"] == 0);
  CHECK(result["counts"]["unresolved"] > 0);
}

TEST_CASE("gradcheck --ops passes every op that has a gradient") {
  const Json result = Workspace().run("gradcheck --ops --json --small 8 --samples 2").json();
  CHECK(result["checks"].size() > 100);
  for (const Json& check : result["checks"]) {
    INFO(check.dump());
    CHECK((check["status"] == "passed" || check.value("note", "") == "it has no gradient"));
  }
}

TEST_CASE("gradcheck --order 2 checks the gradients of gradients") {
  const Workspace here;
  const std::string command = "gradcheck --order 2 --json --small 4 --samples 2 ";
  for (const char* subject : {"--ops --only norm", "--layers 1 --context 6 --diagnose-tokens 6"})
    CHECK(here.run(command + subject).json()["passed"] == true);
}

TEST_CASE("gradcheck inspects a trained model on text, and explains a damaged one") {
  const Workspace here;
  here.train("--steps 20 --out run").json();
  const Outcome healthy = here.run("gradcheck run/model --data text.txt --small 4 --color always");
  CHECK(healthy.status == 0);
  for (const char* part : {"tokens of text.txt", "frozen", "dead units", "\x1b[32mPassed"})
    CHECK(healthy.output.find(part) != std::string::npos);

  const auto model = io::load_model(here / "run/model");
  model.parameter("layers.1.self_attn.o_proj.weight").detach()[0][3].fill_(kInf);
  io::save_model(model, here / "damaged");
  const Outcome damaged = here.run("gradcheck damaged --json");
  CHECK(damaged.status == 1);
  CHECK(Json::parse(damaged.output)["passed"] == false);
  CHECK(Json::parse(damaged.output)["fault"]["module"] == "layers.1.self_attn.o_proj");

  CHECK(here.run("gradcheck run --layers 3").fails_with(2, "--layers does not apply to a stored MODEL"));
  CHECK(here.run("gradcheck run --context 17").fails_with(2, "at most the model's 16"));
}

TEST_CASE("gradcheck refuses bad input") {
  const Workspace here;
  here.write("short.txt", "a");
  CHECK(here.run("gradcheck --ops --dim 8").fails_with(2, "--dim does not apply to --ops"));
  CHECK(here.run("gradcheck --ops --only nonesuch").fails_with(2, "no op's name contains 'nonesuch'"));
  CHECK(here.run("gradcheck --ffn moe").fails_with(2, "no ffn variant called 'moe'"));
  CHECK(here.run("gradcheck --data short.txt").fails_with(2, "short.txt has 1 tokens"));
  CHECK(here.run("gradcheck ./nowhere").fails_with(2, "nowhere"));
  CHECK(here.run("gradcheck --graph nowhere/graph.dot").fails_with(1, "cannot write nowhere/"));
}

TEST_CASE("train_gpt names the op behind a failed step") {
  // This rate is infinite in float, so the first update ruins every weight.
  const Outcome outcome = Workspace().train("--steps 20 --lr 1e300 --optimizer sgd --dropout 0.1 --out run");
  CHECK(outcome.fails_with(1, "The cause is the forward pass of embedding in embed_tokens"));
  CHECK(outcome.fails_with(1, "embed_tokens.weight already holds"));
}

}  // namespace
}  // namespace gradus::testing
