#include "support/programs.hpp"

// The apps, built with extension/mine.hpp.
namespace gradus::testing {
namespace {

constexpr const char* kMyVariants = " --ffn squareplus --attention window:size=3 --json ";

Outcome run_extended(const Workspace& here, const std::string& command) {
  return here.run(fmt::format("'{}'/{}", GRADUS_EXTENDED_APPS, command));
}

void check_extension_on(const std::string& device) {
  const Workspace here;
  const auto run = [&](const std::string& command) {
    return run_extended(here, command + " --device " + device).json();
  };
  const std::string last_target = device == "cpu" ? "bf16" : "emulated cuda bf16";

  const Json op = run("gradcheck --ops --only squareplus --json");
  const Json model =
      run(fmt::format("gradcheck --context 6 --small 4 --samples 2 --diagnose-tokens 6 {}", kMyVariants));
  for (const Json& result : {op, model}) {
    CHECK(result["comparisons"].back()["name"] == last_target);
    for (const Json& check : result["checks"]) CHECK(check["status"] == "passed");
    for (const Json& comparison : result["comparisons"]) CHECK(comparison["checks"][0]["status"] == "passed");
  }

  here.write("short.txt", contents(here / "text.txt").substr(0, 40));
  const std::string train = fmt::format(
      "train_gpt --data text.txt --val short.txt --layers 1 --dim 16 --context 8 --batch 2 --steps 8 --dropout 0.1 "
      "--dtype f32 --sample-tokens 0 {}",
      kMyVariants);
  const Json whole = run(train + "--out whole"), part = run(train + "--out parts --stop-after 3");
  CHECK(whole["device"] == device);
  CHECK(part["steps"] == 3);
  CHECK(whole["val_loss"].get<double>() < part["val_loss"].get<double>());
  CHECK(run("train_gpt --resume --out parts --json")["steps"] == 8);
  CHECK(here.are_identical("whole", "parts"));

  const std::string generate = "generate whole --prompt the --tokens 5 --temperature 0 --dtype f32 --json";
  const Json ids = run(generate)["ids"];
  CHECK(ids.size() == 5);
  if (device != "cpu") CHECK(ids == run_extended(here, generate + " --device cpu").json()["ids"]);
  CHECK(here.run(generate).fails_with(2, "no ffn variant called 'squareplus'"));

  const auto page_data = [&](const std::string& on) {
    run_extended(here, "inspect whole --prompt then --versus when --out page.html --json --device " + on).json();
    const std::string page = contents(here / "page.html");
    const std::size_t start = page.find('{', page.find("id=\"data\""));
    return Json::parse(page.substr(start, page.find("</script>", start) - start));
  };
  const Json page = page_data(device), on_cpu = page_data("cpu");
  CHECK(page["layers"][0]["window"] == 3);
  CHECK_CLOSE(page["patching"]["stream"][1][3].get<double>(), page["patching"]["onPrompt"].get<double>(), 1e-5);
  for (const char* number : {"/patching/heads/0/0", "/attributions/3/0/parts/high", "/layers/0/previousToken/0"})
    CHECK_CLOSE(page[Json::json_pointer(number)].get<double>(), on_cpu[Json::json_pointer(number)].get<double>(),
                1e-4);

  const Json compared =
      run("compare_ffn --search none --data text.txt --val short.txt --layers 1 --dim 16 --context 8 --batch 2 "
          "--steps 8 "
          "--dropout 0.1 "
          "--dtype f32 --attention window:size=3 --variants squareplus,swiglu --seeds 1 --eval-every 8 --out both "
          "--json");
  CHECK(compared["variants"][0]["val_loss"] == whole["val_loss"]);
  CHECK(compared["variants"][1]["parameters"] == whole["parameters"]);
}

TEST_CASE("each example architecture trains, resumes, and is scored, sampled, inspected and compared as itself") {
  for (const std::string choice :
       {"--stack sandwich", "--attention gated", "--stack looped:loops=3", "--stack hyper"}) {
    INFO(choice);
    const Workspace here;
    const auto run = [&](const std::string& command) {
      return run_extended(here, command + " --device cpu --json").json();
    };
    here.write("short.txt", contents(here / "text.txt").substr(0, 200));
    const std::string flags = choice +
                              " --data text.txt --val short.txt --layers 2 --dim 16 --context 8 --batch 2 "
                              "--steps 8 --dropout 0.1 --dtype f32 --ffn swiglu ";
    const Json whole = run("train_gpt --out whole " + flags);
    CHECK(whole["val_loss"] < run("train_gpt --recompute --out parts --stop-after 3 " + flags)["val_loss"]);
    CHECK_CLOSE(run("train_gpt --resume --out parts")["val_loss"].get<double>(), whole["val_loss"].get<double>(),
                1e-4);
    run("train_gpt --out exact --stop-after 3 " + flags);
    run("train_gpt --resume --out exact");
    CHECK(here.are_identical("whole", "exact"));
    CHECK_CLOSE(run("evaluate whole --data short.txt")["loss"].get<double>(), whole["val_loss"].get<double>(),
                1e-6);
    CHECK(run("generate whole --tokens 12 --stop=false --dtype f32")["ids"].size() == 12);
    CHECK_CLOSE(run("inspect whole --prompt gradient --out page.html")["tokens"].get<double>(), 8.0, 0);
    CHECK(run("compare_ffn --search none --variants swiglu,gelu --seeds 1 --out both " +
              flags.substr(0, flags.find("--ffn")))["variants"][0]["val_loss"] == whole["val_loss"]);
    CHECK(here.run("generate whole").fails_with(2, "variant called"));
  }
}

TEST_CASE("a user's header goes through gradcheck, training, resuming, generating, inspecting and comparing") {
  check_extension_on("cpu");
}

TEST_CASE("a comparison repeats the runs of a variant whose code has changed, and no others") {
  const Workspace work;
  const auto compare = [&](const char* edit, const char* flags) {
    return work.run(
        fmt::format("EDIT={} '{}/compare_ffn' --search none --data text.txt --layers 1 --dim 16 --context 8 "
                    "--batch 2 --steps 8 --dtype f32 "
                    "--device cpu --variants swiglu,edited@hidden=1 --seeds 2 --out out --json {}",
                    edit, GRADUS_EXTENDED_APPS, flags));
  };
  const Json before = compare("1", "").json()["variants"];
  CHECK(compare("1", "--estimate --threads 1").fails_with(0, "0 runs are left"));
  const Outcome edited = compare("1.002", "");
  CHECK(edited.fails_with(0, "edited@hidden=1: its code has changed"));
  CHECK(edited.fails_with(0, "2 runs are left"));
  CHECK(edited.json()["variants"][0] == before[0]);
  CHECK(edited.json()["variants"][1]["losses"] != before[1]["losses"]);
  CHECK(compare("1", "").json()["variants"] == before);  // With the same seconds: nothing ran again.
}

TEST_CASE("the same on the emulated GPU" * doctest::skip(GRADUS_EXTENDED_APPS_HAVE_GPU == 0)) {
  check_extension_on("cuda");
}

TEST_CASE("a user's optimiser resumes, and a layer's reports reach the metrics and the page") {
  const Workspace here;
  here.write("short.txt", contents(here / "text.txt").substr(0, 40));
  const std::string train =
      "train_gpt --data text.txt --val short.txt --layers 1 --dim 16 --context 8 --batch 2 --steps 6 --dtype f32 "
      "--sample-tokens 0 --device cpu --json --ffn penalised --optimizer lion ";
  run_extended(here, train + "--out whole").json();
  run_extended(here, train + "--out parts --stop-after 2").json();
  run_extended(here, "train_gpt --resume --out parts --json --device cpu").json();
  CHECK(here.are_identical("whole", "parts"));
  CHECK(contents(here / "whole/config.toml").find("lr = 0.0003\n") != std::string::npos);
  CHECK(here.train("--optimizer lion").fails_with(2, "--optimizer"));

  const std::string log = contents(here / "whole/metrics.jsonl");
  const Json first = Json::parse(log.substr(0, log.find('\n')));
  CHECK(first["aux_loss"] == first["layers.0.mlp.penalty"]);
  CHECK(first["aux_loss"] > 0.1);
  CHECK_CLOSE(first["loss"].get<double>(), std::log(257), 0.01);

  here.train("--steps 1 --out plain").json();
  here.write("plain/metrics.jsonl", log);
  CHECK(here.run("inspect plain --prompt the --out page.html").status == 0);
  for (const char* title : {"Auxiliary loss", "penalty"})
    CHECK(contents(here / "page.html").find(title) != std::string::npos);
}

TEST_CASE("gradcheck --ops fails on a user's faulty op") {
  const Outcome outcome = run_extended(Workspace(), "gradcheck --ops --only faulty --device cpu");
  CHECK(outcome.status == 1);
  CHECK(outcome.output.find("The first faulty op is negate") != std::string::npos);
  CHECK(outcome.output.find("wrong sign") != std::string::npos);
}

TEST_CASE("docs/tutorial.md shows that header") {
  const std::string page = contents(GRADUS_CHECKOUT "/docs/tutorial.md");
  const std::size_t start = page.find("```cpp\n") + 7;
  CHECK(page.substr(start, page.find("```", start) - start) ==
        contents(GRADUS_CHECKOUT "/tests/extension/mine.hpp"));
}

}  // namespace
}  // namespace gradus::testing
