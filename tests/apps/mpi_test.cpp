#include <sstream>

#include "gradus/io/safetensors.hpp"
#include "support/programs.hpp"

// train_gpt under Open MPI's mpirun, if the build found it.
namespace gradus::testing {
namespace {

constexpr bool kHasMpi = !std::string_view(GRADUS_MPIRUN).empty();

const std::string kShared =
    " --data text.txt --layers 2 --dim 32 --context 16 --steps 20 --dropout 0.1 --dtype f32 --optimizer adamw "
    "--eval-every 5 --threads 1 --json ";

std::string under_mpi(int count, const std::string& command, const std::string& transport = "vader") {
  return fmt::format(
      "exec '{}' --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 "
      "--mca btl self,{} --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo -n {} {}",
      GRADUS_MPIRUN, transport, count, command);
}

void check_same_training(const Workspace& work, const std::string& run, const std::string& expected) {
  INFO(run);
  const auto weights = [&](const std::string& folder, const std::string& name) {
    return values(io::Safetensors(work / folder / "model/model.safetensors").read<float, Cpu>("model." + name));
  };
  for (const char* name :
       {"embed_tokens.weight", "layers.0.self_attn.q_proj.weight", "layers.1.mlp.down_proj.weight"})
    CHECK_CLOSE(weights(run, name), weights(expected, name), 1e-4);
  CHECK_SAME(weights(run, "layers.1.mlp.mask"), weights(expected, "layers.1.mlp.mask"));
  const auto logged = [&](const std::string& folder) {
    std::istringstream lines(contents(work / folder / "metrics.jsonl"));
    Values all;
    for (std::string line; std::getline(lines, line);) {
      for (const Json& value : Json::parse(line)) all.push_back(value);
    }
    return all;
  };
  CHECK_CLOSE(logged(run), logged(expected), 1e-5);
}

/// The process of the given rank, among mpirun's children.
pid_t process_of_rank(pid_t launcher, int rank) {
  std::istringstream children(detail::read_system_file(fmt::format("/proc/{0}/task/{0}/children", launcher)));
  pid_t child = 0;
  for (int i = 0; i <= rank; ++i) REQUIRE(static_cast<bool>(children >> child));
  return child;
}

TEST_CASE("the manual's program resumes exactly, and on two processes follows one" * doctest::skip(!kHasMpi)) {
  const std::string program = "'" GRADUS_APPS "/examples/resumable_training'";
  const Workspace calm, resumed, shared;
  const auto metrics = [](const Workspace& work) { return contents(work / "runs/sine/metrics.jsonl"); };
  const auto loss = [](const Outcome& outcome) {
    return std::stod(outcome.output.substr(outcome.output.find("loss") + 4));
  };
  const Outcome whole = calm.run(under_mpi(1, program));
  CHECK(loss(whole) < 0.01);  // The variance of the targets is about 0.4.
  const Outcome part = resumed.run(under_mpi(1, program + " 20"));
  CHECK(part.output.starts_with("step 20:"));
  CHECK(resumed.run(under_mpi(1, program)).output == whole.output);
  CHECK(metrics(resumed) == metrics(calm));
  CHECK_CLOSE(loss(shared.run(under_mpi(2, program + " 20"))), loss(part), 1e-4);
}

TEST_CASE("N processes at batch B equal one at batch N·B, and a run resumes on other numbers" *
          doctest::skip(!kHasMpi)) {
  const Workspace work;
  const std::string train = "train_gpt" + kShared + "--ffn dsmfn ";  // Through every phase of its mask
  work.run(train + "--batch 12 --out one").json();
  const Outcome two = work.run(under_mpi(2, train + "--batch 6 --out two"));
  CHECK(two.json()["tokens"] == 20 * 12 * 16);
  CHECK(two.errors.find("Model:") == two.errors.rfind("Model:"));
  work.run(under_mpi(3, train + "--batch 2 --accumulate 2 --recompute --out tcp", "tcp")).json();
  work.run("train_gpt --config two/config.toml --out repeated --json").json();

  work.run(train + "--batch 12 --out moved --stop-after 4").json();
  work.run(under_mpi(3, "train_gpt --resume --out moved --stop-after 9 --json")).json();
  work.run(under_mpi(2, train + "--batch 12 --resume --out moved --stop-after 15")).json();
  CHECK(work.run(under_mpi(5, "train_gpt --resume --out moved")).fails_with(2, "12 sequences, which 5 processes"));
  work.run("train_gpt --resume --out moved --json").json();
  for (const char* run : {"two", "tcp", "repeated", "moved"}) check_same_training(work, run, "one");
}

TEST_CASE("routed branches under an L1 penalty train on two processes as on one" * doctest::skip(!kHasMpi)) {
  const Workspace work;
  const std::string train =
      "train_gpt" + kShared +
      "--ffn dsmfn:mask=real:mask_start=0.1:score_lr=0.01:l1=200:active=2:router=linear --batch 4 ";
  work.run(train + "--accumulate 2 --out one").json();
  work.run(under_mpi(2, train + "--out two")).json();
  check_same_training(work, "two", "one");
  const auto mask = io::Safetensors(work / "two/model/model.safetensors").read("model.layers.1.mlp.mask");
  CHECK(std::abs(mean(mask).item() - 0.5) < 0.5);  // Some units are gone, and some are left.
}

TEST_CASE("a sharded Muon, with sparse tables or with LoRA, resumes as if it had not stopped" *
          doctest::skip(!kHasMpi)) {
  const Workspace work;
  const std::string train = "train_gpt" + kShared + "--optimizer muon --arch modern --bigrams 501 --batch 2 ";
  for (const auto& [run, flags] :
       {std::pair<std::string, std::string>{"base", ""}, {"tuned", " --init base --lora 2"}}) {
    work.run(under_mpi(3, train + "--out " + run + flags)).json();
    work.run(under_mpi(3, train + "--stop-after 7 --out broken-" + run + flags)).json();
    work.run(under_mpi(3, "train_gpt --resume --json --out broken-" + run)).json();
    CHECK(contents(work / run / "model/model.safetensors") ==
          contents(work / ("broken-" + run) / "model/model.safetensors"));
  }
}

TEST_CASE("recomputed blocks with an auxiliary loss train under MPI" * doctest::skip(!kHasMpi)) {
  const Workspace work;
  work.write("short.txt", contents(work / "text.txt").substr(0, 60));
  const std::string train =
      fmt::format("'{}'/train_gpt{}--ffn penalised --steps 5 --val short.txt --sample-tokens 0 --device cpu ",
                  GRADUS_EXTENDED_APPS, kShared);
  const Json one = work.run(train + "--batch 4 --out one").json();
  const Json two = work.run(under_mpi(2, train + "--batch 2 --recompute --out two")).json();
  CHECK_CLOSE(two["val_loss"].get<double>(), one["val_loss"].get<double>(), 1e-5);
  const auto weights = [&](const std::string& run) {
    return io::Safetensors(work / run / "model/model.safetensors").read("model.layers.0.mlp.linear.weight");
  };
  CHECK_CLOSE(weights("two"), weights("one"), 1e-4);
  const auto first_report = [&](const std::string& run) {
    const std::string log = contents(work / run / "metrics.jsonl");
    return Json::parse(log.substr(0, log.find('\n')))["aux_loss"].get<double>();
  };
  CHECK_CLOSE(first_report("two"), first_report("one"), 1e-5);
}

TEST_CASE("a killed process ends the job, a stopped one saves it, and it resumes" * doctest::skip(!kHasMpi)) {
  const Workspace work;
  const std::string train =
      "train_gpt" + kShared +
      "--ffn dsmfn --optimizer muon --batch 2 --accumulate 2 --steps 300 --eval-every 100 --resume ";
  work.run(under_mpi(2, train + "--out calm")).json();
  for (const int number : {SIGKILL, SIGTERM}) {
    const std::string run = fmt::format("run{}", number);
    const pid_t launcher = work.start(under_mpi(2, train + "--save-every 2 --out " + run));
    work.wait_for_steps(run);
    kill(process_of_rank(launcher, 1), number);
    const Outcome outcome = work.wait(launcher);
    CHECK(outcome.fails_with(128 + number, number == SIGTERM ? "Stopped and saved" : "rank 1"));
    work.run(under_mpi(2, train + "--save-every 300 --out " + run)).json();
    CHECK(work.are_identical("calm", run));
  }
}

TEST_CASE("a fault of one process, or a disagreement, ends them all with its cause" * doctest::skip(!kHasMpi)) {
  const Workspace work;
  const std::string train = "train_gpt" + kShared + "--out run ";
  CHECK(
      work.run(under_mpi(1, train + ": -n 1 " + train + "--val missing.txt")).fails_with(2, "rank 1: missing.txt"));
  CHECK(work.run(under_mpi(1, train + ": -n 1 " + train + "--lr 0.5")).fails_with(2, "the processes differ"));
  CHECK_FALSE(exists(work / "run"));
  CHECK(work.run(under_mpi(2, train + "--optimizer sgd --lr 1e38 --clip 0")).fails_with(1, "The cause is"));
}

TEST_CASE("two emulated GPUs, with an emulated NCCL, equal one process" *
          doctest::skip(!kHasMpi || GRADUS_EMULATES_NCCL == 0)) {
  const Workspace work;
  work.write("short.txt", contents(work / "text.txt").substr(0, 60));
  const std::string train =
      fmt::format("'{}'/train_gpt{}--dim 16 --context 8 --steps 5 --val short.txt --sample-tokens 0 --device cuda ",
                  GRADUS_EXTENDED_APPS, kShared);
  work.run(train + "--batch 2 --out one").json();
  CHECK(work.run(under_mpi(2, "-x GRADUS_EMULATE=gpus=2 " + train + "--batch 1 --out two")).json()["device"] ==
        "cuda");
  check_same_training(work, "two", "one");
  CHECK(work.run(under_mpi(2, train + "--out shared")).fails_with(2, "ranks 0 and 1 are on the same GPU"));
}

TEST_CASE("a rank that dies or hangs in NCCL's all-reduce ends the job, which then resumes" *
          doctest::skip(!kHasMpi || GRADUS_EMULATES_NCCL == 0)) {
  const Workspace work;
  work.write("short.txt", contents(work / "text.txt").substr(0, 60));
  const auto train = [&](const std::string& machine, const std::string& flags) {
    return work.run(under_mpi(2, fmt::format("-x GRADUS_EMULATE=gpus=2,{} '{}'/train_gpt{}--dim 16 --context 8 "
                                             "--batch 1 --steps 4 --save-every 1 --val short.txt --sample-tokens 0 "
                                             "--device cuda {}",
                                             machine, GRADUS_EXTENDED_APPS, kShared, flags)));
  };
  CHECK(train("lost_rank=dead", "--out dead").fails_with(1, "an all-reduce failed: a remote process exited"));
  CHECK(train("lost_rank=hung -x GRADUS_NCCL_TIMEOUT=0.5", "--out hung").fails_with(1, "did not end in 0.5 s"));
  CHECK(train(" -x GRADUS_NCCL_TIMEOUT=10m", "--out bad").fails_with(2, "a positive number of seconds; got '10m'"));
  train("", "--out dead --resume").json();
  train("", "--out calm").json();
  CHECK(work.are_identical("dead", "calm"));
}

TEST_CASE("a build without MPI refuses to run under a launcher" * doctest::skip(GRADUS_HAS_MPI != 0)) {
  const Workspace work;
  for (const char* launcher : {"OMPI_COMM_WORLD_SIZE=2 ", "PMI_SIZE=4 ", "SLURM_STEP_NUM_TASKS=2 "})
    CHECK(work.run(launcher + ("train_gpt" + kShared)).fails_with(2, "this build has no MPI"));
  CHECK(work.run("SLURM_STEP_NUM_TASKS=1 train_gpt" + kShared).json()["steps"] == 20);
}

}  // namespace
}  // namespace gradus::testing
