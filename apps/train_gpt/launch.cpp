#include "train_gpt/launch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "common/cli/program.hpp"
#include "gradus/train/mpi.hpp"

namespace gradus::apps {

namespace {

/// What a launcher says that it started.
struct Launch {
  std::string variable;
  Index count = 0;  // 0 without a launcher
};

std::string variable_or_empty(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

/// Whether the user typed this command into the shell of srun --pty or of salloc, which is that step's only task.
/// The tasks of an srun from that shell inherit SLURM_PTY_PORT, but have a step of their own and no terminal.
bool is_in_slurm_shell() {
  if (variable_or_empty("SLURM_PTY_PORT").empty()) return false;
  const std::string rank = variable_or_empty("SLURM_PROCID");
  if (rank.empty() || variable_or_empty("SLURM_STEP_ID") == "4294967290") return true;  // SLURM_INTERACTIVE_STEP
  const detail::File terminal(open("/dev/tty", O_RDONLY | O_CLOEXEC), "/dev/tty");
  return rank == "0" && terminal.descriptor() >= 0 &&
         variable_or_empty("SLURM_TASK_PID") != std::to_string(getpid());
}

/// srun with one task needs no MPI.
Launch find_launch() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::string name = variable;
    const Index count = std::strtol(variable_or_empty(variable).c_str(), nullptr, 10);
    if (name.starts_with("SLURM") && is_in_slurm_shell()) continue;
    if (count > (name.starts_with("OMPI") ? 0 : 1)) return {name, count};
  }
  return {};
}

[[noreturn]] void reject_launch(const Launch& launch, const std::string& problem) {
  fail("launch", "{0} says that {1} processes were started, but {2}. To train in this process alone, unset {0}",
       launch.variable, launch.count, problem);
}

#ifdef GRADUS_WITH_MPI
int run_under_mpi(const char* program, const Launch& launch, detail::FunctionRef<train::Processes&> body) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  train::MpiProcesses processes;
  mute_notes(!processes.leads());
  const std::string name = processes.leads() ? program : fmt::format("{}, rank {}", program, processes.rank);
  const int status = guarded(name.c_str(), [&] {
    try {
      if (processes.count != launch.count) {
        reject_launch(
            launch,
            fmt::format("MPI connects {}; use the mpirun of the MPI that Gradus was built with, or srun --mpi=pmix",
                        processes.count));
      }
      body(processes);
    } catch (const std::exception&) {
      // If the leader has the same error, it reports it and ends the job meanwhile.
      if (!processes.leads()) std::this_thread::sleep_for(std::chrono::seconds(3));
      mute_notes(false);
      throw;
    }
  });
  if (status == 1 || status == 2) MPI_Abort(MPI_COMM_WORLD, status);  // The others may be waiting for this one.
  MPI_Finalize();
  return status;
}
#else
int run_under_mpi(const char* program, const Launch& launch, detail::FunctionRef<train::Processes&> /*body*/) {
  return guarded(program, [&] {
    reject_launch(launch,
                  "this build has no MPI, so each would train by itself; install MPI (libopenmpi-dev on Debian) "
                  "and build again with -DGRADUS_MPI=ON");
  });
}
#endif

}  // namespace

int launched(const char* program, std::span<const char* const> arguments,
             detail::FunctionRef<train::Processes&> body) {
  const bool only_asks = std::ranges::any_of(
      arguments, [](std::string_view word) { return word == "--help" || word == "-h" || word == "--version"; });
  if (const Launch launch = find_launch(); launch.count > 0 && !only_asks)
    return run_under_mpi(program, launch, body);
  train::Processes alone;
  return guarded(program, [&] { body(alone); });
}

}  // namespace gradus::apps
