#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("on the GPU a run resumes exactly, with or without graphs, and its model works on both devices") {
  const Workspace work;
  const std::string flags =
      "--device cuda --steps 12 --batch 2 --accumulate 2 --dropout 0.1 --eval-every 5 --eval-tokens 32 "
      "--sample-tokens 4 ";
  const Json whole = work.train(flags + "--out whole").json();
  CHECK(whole["device"] == "cuda");
  work.train(flags + "--out parts --stop-after 4 --no-graph").json();
  work.run("train_gpt --resume --out parts --device cuda --json").json();
  CHECK(work.are_identical("whole", "parts"));

  work.write("short.txt", "the gradient flows back through layers.\n");
  const auto loss = [&](const std::string& device) {
    return work.run("evaluate whole --data short.txt --dtype f32 --json --device " + device)
        .json()["loss"]
        .get<double>();
  };
  CHECK_CLOSE(loss("cuda"), loss("cpu"), kTolerance<float>);
  const auto text = [&](const std::string& device) {
    return work.run("generate whole --tokens 20 --dtype f32 --device " + device).output;
  };
  CHECK(text("cuda") == text("cpu"));
}

TEST_CASE("--batch auto keeps the step's size, under a cap on memory") {
  const Workspace work;
  const std::string flags =
      "--device cuda --steps 2 --context 64 --step-tokens 1024 --sample-tokens 0 --memory-limit 0.042 ";
  CHECK(work.train(flags + "--batch 16").fails_with(2, "makes the same update and fits"));
  CHECK(work.train(flags + "--batch auto --out run").json()["tokens"] == 2048);
}

}  // namespace
}  // namespace gradus::testing
