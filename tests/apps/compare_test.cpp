#include "gradus/io/safetensors.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

const std::string kSmall = " --data text.txt --layers 1 --dim 32 --context 16 --batch 8 --steps 12 --json ";
const std::string kSearch = "compare_ffn" + kSmall, kCompare = kSearch + "--search none ";

TEST_CASE("a crippled variant is worse, an identical one is not, and a diverged one stays in the report") {
  const Workspace work;
  const Outcome outcome = work.run(kCompare + "--seeds 4 --out out --variants swiglu,swiglu,swiglu@reseed=1," +
                                   "dsmfn:density=0.01:mask=random@lr=1e-6,gelu@lr=1e30");
  const Json variants = outcome.json()["variants"];
  CHECK(outcome.errors.find("They will take about") < outcome.errors.find("seed 0"));
  CHECK(variants[1]["name"] == "swiglu (2)");
  CHECK(variants[1]["losses"] == variants[0]["losses"]);
  CHECK(variants[1]["verdict"] == "inconclusive");
  CHECK(variants[2]["losses"] != variants[0]["losses"]);
  CHECK(variants[3]["verdict"] == "worse");
  CHECK(variants[3]["ci95"][0] > 0);
  CHECK(variants[4]["verdict"] == "diverged");
  CHECK(variants[4]["val_loss"].is_null());
  for (const char* file : {"report.html", "results.tex"})
    CHECK(contents(work / "out" / file).find("diverged on 4 of 4") != std::string::npos);
  for (const char* file : {"runs.csv", "curves.csv", "intervals.svg", "loss_by_tokens.svg", "loss_by_time.svg"})
    CHECK(contents(work / "out" / file).find("swiglu@reseed=1") != std::string::npos);
}

TEST_CASE("sizes match, and a run is the one that train_gpt makes") {
  const Workspace work;
  const Json variants = work.run(kCompare + "--seeds 2 --seed 7 --jobs 2 --hidden 96 --save-models --out out " +
                                 "--variants swiglu,gelu,dsmfn:combine=sum,dsmfn:density=0.5")
                            .json()["variants"];
  // 257·32 in the embedding, 4·32² in attention, 3·32 in the norms, and 3·32·96 in SwiGLU
  CHECK(variants[0]["parameters"] == 21632);
  CHECK(variants[0]["flops_per_token"] == doctest::Approx(6 * 21632 + 6 * 32 * 16));
  CHECK(variants[1]["hidden"] == 144);
  for (const Json& variant : variants) CHECK(std::abs(variant["parameters"].get<int>() - 21632) <= 216);
  const Json& sparse = variants[3];
  const int masked_units = 4 * (sparse["hidden"].get<int>() / 4 / 2);  // Half of each branch, rounded down
  CHECK(sparse["live_parameters"] == sparse["parameters"].get<int>() - 3 * 32 * masked_units);

  const std::string same = fmt::format("--density 0.5 --hidden {} --seed 8 --out alone", sparse["hidden"].dump());
  CHECK(work.run("train_gpt" + kSmall + same + " --keep last").json()["val_loss"] == sparse["losses"][1]);
  CHECK(contents(work / sparse["models"][1].get<std::string>() / "model.safetensors") ==
        contents(work / "alone/model/model.safetensors"));
}

TEST_CASE("a token's parameters are those of its active branches") {
  const Workspace work;
  const std::string layer = "dsmfn:mask=none:width=full:router=linear:active=1";
  const Json variants = work.run(kCompare + "--seeds 2 --hidden 96 --out out --variants swiglu," + layer +
                                 "@hidden=96," + layer + ":combine=sum@hidden=96")
                            .json()["variants"];
  CHECK(variants[1]["parameters"] == 21632 + 3 * 3 * 32 * 96 + 4 * 32);
  CHECK(variants[2]["parameters"] == 21632 + 3 * 2 * 32 * 96 + 4 * 32);
  for (const std::size_t i : {1, 2}) CHECK(variants[i]["live_parameters"] == 21632 + 4 * 32);
  for (const char* file : {"gap_by_tokens.svg", "loss_by_tokens.svg", "loss_by_time.svg"})
    CHECK(contents(work / "out" / file).find("<polygon") != std::string::npos);  // The seeds' bands
}

TEST_CASE("the paper's regime is a preset of comparisons alone") {
  const Workspace work;
  const Json variants = work.run(kCompare + "--preset paper-regime --seeds 1 --out out").json()["variants"];
  CHECK(variants.size() == 4);
  CHECK(variants[3]["lr"] == 4e-4);
  CHECK(work.run("compare_ffn --resume --out out --json").json()["variants"] == variants);
  CHECK(work.train("--preset paper-regime").fails_with(2, "paper-regime"));
}

TEST_CASE("within a seed, variants differ in nothing but their feedforward layers") {
  const Workspace work;
  // At a rate of 0 the saved weights are the initial ones.
  const Json variants = work.run(kCompare + "--seeds 1 --optimizer sgd --lr 0 --save-models --out out " +
                                 "--variants swiglu,swiglu@reseed=1,relu2")
                            .json()["variants"];
  const auto weights = [&](std::size_t variant, const std::string& name) {
    const io::Path folder = work / variants[variant]["models"][0].get<std::string>();
    return values(io::Safetensors(folder / "model.safetensors").read<float, Cpu>("model." + name + ".weight"));
  };
  for (const std::size_t other : {1, 2}) {
    for (const char* name : {"embed_tokens", "layers.0.self_attn.o_proj"})
      CHECK(weights(other, name) == weights(0, name));
  }
  CHECK(weights(1, "layers.0.mlp.up_proj") != weights(0, "layers.0.mlp.up_proj"));
}

TEST_CASE("the search for rates never sees the reported split, and flags an edge") {
  const Workspace work;
  work.write("a.txt", contents(work / "text.txt").substr(0, 200));
  work.write("b.txt", std::string(200, 'z'));
  const std::string search = kSearch + "--search fixed --seeds 1 --variants swiglu,relu2 --optimizer adamw ";
  const Json wide = work.run(search + "--lrs 1e30,0.01,1e-6 --val a.txt --out a").json()["variants"];
  const Json other = work.run(search + "--lrs 1e-6,0.01,1e30 --val b.txt --out b").json()["variants"];
  for (const std::size_t i : {0, 1}) {
    CHECK(wide[i]["lr"] == 0.01);
    CHECK(wide[i]["lr_at_edge"] == false);
    CHECK(wide[i]["search_losses"] == other[i]["search_losses"]);
    CHECK(wide[i]["val_loss"] != other[i]["val_loss"]);
  }
  CHECK(work.run(search + "--lrs 1e-6,0.01 --val a.txt --out a").fails_with(0, "0.01, is at the edge"));
}

TEST_CASE("an interrupted comparison resumes to the same losses") {
  const Workspace work;
  const std::string command =
      kCompare + "--steps 150 --dropout 0.1 --seeds 2 --variants dsmfn:mask=learned,swiglu ";
  const auto wait_for = [&](const std::string& extension) {
    for (int tries = 0; tries < 60000; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      std::error_code missing;
      for (const auto& entry : std::filesystem::directory_iterator(work / "broken/runs", missing)) {
        if (entry.path().extension() == extension) return;
      }
    }
  };
  for (const auto& [number, file] : {std::pair{SIGINT, ".checkpoint"}, {SIGKILL, ".json"}}) {
    const pid_t child = work.start("exec " + command + "--save-every 1 --out broken");
    wait_for(file);
    kill(child, number);
    CHECK(work.wait(child).status == (number == SIGINT ? 130 : -SIGKILL));
  }
  const Json resumed = work.run("compare_ffn --resume --out broken --json").json()["variants"];
  const Json unbroken = work.run(command + "--out unbroken").json()["variants"];
  for (const std::size_t i : {0, 1}) CHECK(resumed[i]["losses"] == unbroken[i]["losses"]);

  CHECK(work.run(command + "--out unbroken --seeds 3 --estimate").fails_with(0, "2 runs are left"));
  CHECK(work.run(command + "--out unbroken --clip 2 --estimate").fails_with(0, "4 runs are left"));
  CHECK(work.run(command + "--out unbroken --overwrite --estimate").fails_with(0, "4 runs are left"));

  work.write("unbroken/runs/mine.json", "{}");
  work.run(command + "--out unbroken --overwrite --seeds 1").json();
  CHECK(work.run(command + "--out unbroken --estimate").fails_with(0, "2 runs are left"));
  CHECK(exists(work / "unbroken/runs/mine.json"));
}

TEST_CASE("a variant's name stays text in every file") {
  const Workspace work;
  work.run(kCompare + R"(--seeds 1 --out out --variants 'swiglu,gelu@name==1+"<b>_&{{command}}\')").json();
  const auto holds = [&](const char* file, const char* text) {
    return contents(work / "out" / file).find(text) != std::string::npos;
  };
  CHECK(holds("results.csv", R"("'=1+""<b>_&{{command}}\")"));
  CHECK(holds("results.tex", R"(\textless{}b\textgreater{}\_\&\{\{command\}\}\textbackslash{})"));
  for (const char* file : {"report.html", "intervals.svg"}) {
    CHECK(holds(file, "&#60;b&#62;_&#38;{{command}}"));
    CHECK_FALSE(holds(file, "<b>"));
  }
}

TEST_CASE("a bad comparison is refused by name, before anything is written") {
  const Workspace work;
  for (const auto& [flags, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--variants swiglu", "2 to 1000 names"},
           {"--variants swiglu,,gelu", "1 to 1000 bytes"},
           {"--variants swiglu,swishglu", "no ffn variant called 'swishglu'"},
           {"--variants swiglu,dsmfn:density=2", "density must be"},
           {"--variants swiglu,gelu@width=3", "got 'width=3'"},
           {"--variants swiglu,gelu@steps=0", "steps must be"},
           {"--variants swiglu,dsmfn:branches=300", "within 1%"},
           {"--lrs 0.1", "two rates"},
           {"--lrs 0.1,0.2", "exclude each other"},
           {"--variants swiglu,swiglu@layers=9", "--equal steps, flops or time"},
           {"--variants swiglu,swiglu@threads=1", "got 'threads=1'"},
           {"--variants swiglu,swiglu@qk-norm=maybe", "swiglu@qk-norm=maybe: --qk-norm must be"},
#ifdef GRADUS_WITH_PCRE2
           {"--variants swiglu,swiglu@tokenizer=bpe:300 --equal steps", "different texts"},
#endif
           {"--variants swiglu,gelu@steps=3 --equal time", "leave out @steps"},
           {"--variants swiglu,gelu@dim=16 --sweep dim=16,32", "--sweep does too"},
           {"--sweep dim=16", "two or more"},
           {"--sweep colour=1,2", "got 'colour=1'"},
           {"--lrs 0.1,fast", "got 'fast'"},
           {"--resume", "no comparison in out"}}) {
    CHECK(work.run(kCompare + "--out out " + flags).fails_with(2, cause));
  }
  CHECK_FALSE(exists(work / "out"));
  work.train("--steps 1 --out run").json();
  CHECK(work.run(kCompare + "--out run").fails_with(2, "holds a run of train_gpt"));
}

TEST_CASE("variants differ in any setting, and each run is still train_gpt's") {
  const Workspace work;
  work.write("val.txt", contents(work / "text.txt").substr(50, 300));
  std::vector<std::pair<std::string, std::string>> cases{
      {"swiglu@optimizer=adamw@hold=0", "--ffn swiglu --optimizer adamw --hold 0"},
      {"gelu@layers=2@qk-norm=true@context=8", "--ffn gelu --layers 2 --qk-norm --context 8"},
      {"@arch=modern@bigrams=64@dtype=bf16", "--arch modern --bigrams 64 --dtype bf16"},
      {"dsmfn:preset=sparse@batch=4@mask-documents=true", "--ffn dsmfn:preset=sparse --batch 4 --mask-documents"}};
#ifdef GRADUS_WITH_PCRE2
  cases.emplace_back("swiglu@tokenizer=bpe:320@sampled-classes=64",
                     "--ffn swiglu --tokenizer bpe:320 --sampled-classes 64");
#endif
  std::string list = "swiglu";
  for (const auto& entry : cases) list += "," + entry.first;
  const std::string flags = "--val val.txt --dtype f32 ";
  const Json variants =
      work.run(kCompare + flags + "--equal steps --seeds 1 --out out --variants " + list).json()["variants"];
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Json alone =
        work.run("train_gpt" + kSmall + flags + cases[i].second + " --keep last --overwrite --out alone").json();
    // Another tokenizer's loss counts for each of the baseline's 299 bytes.
    const double tokens = work.run("evaluate alone --data val.txt --json").json()["tokens"];
    CHECK(variants[i + 1]["losses"][0] == alone["val_loss"].get<double>() * (tokens / 299));
  }
  CHECK(work.run("compare_ffn --resume --out out --json").json()["variants"] == variants);
}

TEST_CASE("what is held equal is equal, and stands first") {
  const Workspace work;
  const std::string command =
      kCompare + "--seeds 2 --hidden 256 --steps 40 --out out --variants swiglu,swiglu@layers=2 ";
  const auto ratio = [](const Json& all, const char* key) {
    return all[1][key].get<double>() / all[0][key].get<double>();
  };
  CHECK(ratio(work.run(command).json()["variants"], "parameters") == doctest::Approx(1).epsilon(0.005));
  const Json flops = work.run(command + "--equal flops").json()["variants"];
  CHECK(ratio(flops, "flops_per_token") * ratio(flops, "steps") == doctest::Approx(1).epsilon(0.02));
  const Json timed = work.run(command + "--equal time").json()["variants"];
  CHECK(work.run(command + "--equal time --estimate").fails_with(0, "0 runs are left"));
  const Outcome resumed = work.run("compare_ffn --resume --out out");
  CHECK(resumed.output.starts_with("Equal time: "));
  CHECK(resumed.output.find(", with no search") != std::string::npos);
  CHECK(resumed.output.find(fmt::format(" {} |", timed[1]["steps"].dump())) != std::string::npos);
}

TEST_CASE("by default a search finds each variant's rate, and widens until the best is inside") {
  const Workspace work;
  const std::string command = kSearch + "--seeds 2 --out out --variants swiglu,swiglu@optimizer=adamw";
  for (const char* flags : {"", " --lrs 0.0005,0.001"}) {
    const Json variants = work.run(command + flags).json()["variants"];
    for (const Json& variant : variants) {
      const std::vector<double> losses = variant["search_losses"];
      const auto best = std::ranges::min_element(losses);
      CHECK((best != losses.begin() && best + 1 != losses.end()));
      CHECK(variant["lr"] == variant["search_lrs"][static_cast<std::size_t>(best - losses.begin())]);
    }
  }
  CHECK(work.run(command + "@name=other --lrs 0.0005,0.001 --estimate").fails_with(0, "0 runs are left"));
  CHECK(work.run(command + " --lr 0.01").json()["variants"][0]["search_lrs"].empty());
}

TEST_CASE("a sweep repeats the comparison on a grid, fits a law, and charts what layers report") {
  const Workspace work;
  const Json result =
      work.run(kCompare + "--seeds 2 --equal steps --out out --variants swiglu,dsmfn:preset=routed " +
               "--sweep dim=16,32,64 --sweep steps=5,10,20")
          .json();
  REQUIRE(result["variants"].size() == 18);
  const Json &baseline = result["variants"][10], &routed = result["variants"][11];
  CHECK(baseline["name"] == "swiglu [dim=32 steps=20]");
  CHECK(baseline["losses"][0] ==
        work.run("train_gpt" + kSmall + "--ffn swiglu --steps 20 --keep last").json()["val_loss"]);
  const double first = routed["losses"][0].get<double>() - baseline["losses"][0].get<double>();
  // Student's t with one degree of freedom is Cauchy's, and there are 9 comparisons.
  const double reach =
      std::tan(std::numbers::pi * (0.5 - 0.025 / 9)) * std::abs(first - routed["delta"].get<double>());
  CHECK(routed["ci95"][1] == doctest::Approx(routed["delta"].get<double>() + reach));
  CHECK(result["scaling_laws"][1]["left_out"]["val_loss"] ==
        doctest::Approx(result["variants"][17]["val_loss"].get<double>()));
  for (const char* file : {"sweep.svg", "scaling.svg", "scaling.csv", "scalars.csv"})
    CHECK(contents(work / "out" / file).find("dsmfn:preset=routed") != std::string::npos);
  CHECK(contents(work / "out/report.html").find("aria-label=\"aux_loss\"") != std::string::npos);
}

}  // namespace
}  // namespace gradus::testing
