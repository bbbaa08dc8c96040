#include "common/cli/toml.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("every program explains itself") {
  const Workspace work;
  for (const std::string program : {"train_gpt", "generate", "evaluate", "bench", "compare_ffn", "inspect"}) {
    CHECK(work.run(program + " --help").output.find("Examples:\n  " + program) != std::string::npos);
    CHECK(work.run(program + " --version").output.find(GRADUS_VERSION) != std::string::npos);
    CHECK(work.run(program + " --nonsense").fails_with(2, "--nonsense"));
    CHECK(work.run(program + " --dtype f16").fails_with(2, "--dtype must be one of auto, f32, bf16; got 'f16'"));
  }
}

TEST_CASE("a launcher's variable stops neither --help nor an interactive shell") {
  const Workspace work;
  CHECK(work.run("SLURM_STEP_NUM_TASKS=4 train_gpt --help").status == 0);
  CHECK(work.run("OMPI_COMM_WORLD_SIZE=4 train_gpt --version").status == 0);
  CHECK(work.run(fmt::format("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 {} --steps 0", Workspace::kTrain)).status ==
        0);
}

TEST_CASE("a task of srun does not train alone because its shell had a terminal") {
  const std::string task = "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 SLURM_STEP_ID=0 SLURM_PROCID=1 ";
  CHECK(Workspace().run(task + Workspace::kTrain + "--steps 0").status != 0);
}

TEST_CASE("bad input gives status 2, names its cause, and starts no run") {
  const Workspace work;
  work.write("notes.txt", std::string(41, 'a'));
  work.write("empty.txt", "");
  work.write("latin.txt", "caf\xE9");
  work.write("typo.toml", "setps = 3");
  work.write("bad.toml", "steps = -3");
  const std::vector<std::pair<const char*, const char*>> cases{
      {"train_gpt --data notes.txt --context 64", "notes.txt has 41 tokens, but --context 64 needs at least 65"},
      {"train_gpt --data empty.txt", "empty.txt: the file is empty"},
      {"train_gpt --data latin.txt", "--encoding"},
      {"train_gpt --steps 1.5", "--steps must be a whole number"},
      {"train_gpt --lr nan", "--lr must be a number"},
      {"train_gpt --batch 0", "--batch"},
      {"train_gpt --ffn moe", "no ffn variant called 'moe'"},
      {"train_gpt --ffn swiglu --density 0.5", "swiglu has no option 'density'"},
      {"train_gpt --hidden 30", "multiple of branches"},
      {"train_gpt --batch 100000000", "--accumulate"},
      {"train_gpt --layers 4000 --dim 65536", " GB of memory"},
      {"train_gpt --out text.txt", "is a file"},
      {"train_gpt --config typo.toml", "typo.toml: train_gpt has no setting called 'setps'"},
      {"train_gpt --config bad.toml", "bad.toml: --steps must be"},
      {"generate", "name a MODEL"},
      {"generate nothing", "nothing: there is no such folder"},
      {"bench huge", "tiny, small-swiglu"}};
  for (const auto& [command, cause] : cases) CHECK(work.run(command).fails_with(2, cause));
  CHECK(!exists(work / "runs"));
}

TEST_CASE("bench reports on the workload's model") {
  const Json result = Workspace().run("bench tiny --seconds 0 --json").json();
  // Tables, four blocks of 12·dim² + 13·dim, and the last norm
  CHECK(result["parameters"] == (65 + 64) * 128 + 4 * (12 * 128 * 128 + 13 * 128) + 2 * 128);
  for (const char* key : {"tokens_per_s", "gflops", "peak_rss_mb"}) CHECK(result.at(key) > 0);
}

TEST_CASE("a config file is read as people write it") {
  const TempFolder folder;
  const auto read = [&](const std::string& text) { return apps::read_toml(folder.write("a.toml", text)); };
  const apps::Settings expected{{"eval-every", {"1000"}}, {"data", {"C:\\a #1", "é\t\"😀"}}, {"json", {"true"}}};
  CHECK(read("\xEF\xBB\xBF# mine\r\n\r\n eval_every=1_000 # often\r\ndata = [\r\n 'C:\\a #1', # first\r\n"
             " \"\\u00e9\\t\\\"\\U0001F600\",\r\n]\r\n\"json\"\t= true") == expected);
  CHECK_FAILS(read("a = 1\na = 2"), "a.toml, line 2: ");
  CHECK_FAILS(read("a-b = 1\na_b = 2"), "'a-b' is set twice");
  CHECK_FAILS(read("a = [[1]]"), "'a' must be text");
  CHECK_FAILS(read("a = " + std::string(100'000, '[')), "line 1");
  CHECK((read("a = '''\nb\nc'''\n'd' = 0x10\ne = +1e-3") ==
         apps::Settings{{"a", {"b\nc"}}, {"d", {"16"}}, {"e", {"0.001"}}}));
  CHECK_FAILS(read("[train]\na = 1"), "tables are not supported");
  CHECK_FAILS(read("lr = 0,5"), "a.toml, line 1: ");
  CHECK_FAILS(read("ffn = swiglu"), "quotes");
  CHECK_FAILS(read("data = \"C:\\Users\\me\""), "single quotes");
  CHECK_FAILS(read("data = ['a'"), "a.toml, line 1: ");
}

TEST_CASE("any mixture of TOML's signs is read or refused") {
  constexpr std::string_view kSigns = "a1e._-+=[]{},\"'\\# \n:TZ";
  Rng rng{8};
  for (int round = 0; round < 20'000; ++round) {
    std::string text = round % 2 == 0 ? "a=" : "";
    for (Index i = rng.below(10); i > 0; --i) text += kSigns[static_cast<std::size_t>(rng.below(kSigns.size()))];
    const std::string message = error_of([&] { apps::parse_toml(text, "test"); });
    if (!message.starts_with("[read] test, line ")) REQUIRE(message == "nothing was thrown");
  }
}

TEST_CASE("any text survives a config file") {
  Rng rng{9};
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (Index i = rng.below(12); i > 0; --i) text += static_cast<char>(rng.below(128));
    CHECK(apps::parse_toml("a = " + apps::toml_string(text), "test").at("a") == std::vector{text});
  }
}

}  // namespace
}  // namespace gradus::testing
