#include "support/programs.hpp"

// Each folder of tests/stored is a run as a release left it, stopped half-way. They never change.
namespace gradus::testing {
namespace {

TEST_CASE("every stored run opens whole: its model scores as it did, and its training goes on as it did") {
  int runs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(GRADUS_CHECKOUT "/tests/stored")) {
    if (!entry.is_directory()) continue;
    INFO(entry.path().string());
    ++runs;
    const Workspace work;
    std::filesystem::copy(entry.path(), work / "old", std::filesystem::copy_options::recursive);
    const Json expected = Json::parse(contents(work / "old/expected.json"));
    const std::string apps = expected.contains("stack") ? "'" GRADUS_EXTENDED_APPS "'/" : "";
    const auto loss = [&](const std::string& command, const char* key) {
      const std::string data = expected.value("data", "tokens");
      return work.run(apps + command + " --data old/" + data + " --dtype f32 --device cpu --json")
          .json()[key]
          .get<double>();
    };
    CHECK_CLOSE(loss("evaluate old/run", "loss"), expected["loss_at_stop"].get<double>(), 1e-5);
    // Muon orthogonalises in bf16 on some CPUs and in float on others.
    CHECK_CLOSE(loss("train_gpt --resume --out old/run", "val_loss"), expected["loss_at_end"].get<double>(), 1e-3);
    CHECK(work.run(apps + "generate old/run --tokens 3 --stop=false --dtype f32 --device cpu --json")
              .json()["ids"]
              .size() == 3);
  }
  CHECK(runs > 0);
}

}  // namespace
}  // namespace gradus::testing
