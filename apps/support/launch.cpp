#include "support/launch.hpp"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "gradus/train/mpi.hpp"
#include "support/program.hpp"

namespace gradus::apps {

namespace {

/// How many processes a launcher says that it started; 0 without one. srun with one task needs no MPI.
Index launched_count() {
  for (const std::string name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* text = std::getenv(name.c_str());
    const Index count = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
    if (count > (name.starts_with("OMPI") ? 0 : 1)) return count;
  }
  return 0;
}

#ifdef GRADUS_WITH_MPI
int run_under_mpi(const char* program, detail::FunctionRef<train::Processes&> body) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  train::MpiProcesses processes;
  mute_notes(!processes.leads());
  const std::string name = processes.leads() ? program : fmt::format("{}, rank {}", program, processes.rank);
  const int status = guarded(name.c_str(), [&] {
    try {
      require(processes.count == launched_count(), "launch",
              "{} processes were started, but MPI connects {}; use the mpirun of the MPI that Gradus was built "
              "with, or "
              "srun --mpi=pmix",
              launched_count(), processes.count);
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
int run_under_mpi(const char* program, detail::FunctionRef<train::Processes&> /*body*/) {
  return guarded(program, [] {
    fail("launch",
         "this build has no MPI, so under mpirun or srun each process would train by itself; install MPI "
         "(libopenmpi-dev on Debian) and build again with -DGRADUS_MPI=ON");
  });
}
#endif

}  // namespace

int launched(const char* program, detail::FunctionRef<train::Processes&> body) {
  if (launched_count() > 0) return run_under_mpi(program, body);
  train::Processes alone;
  return guarded(program, [&] { body(alone); });
}

}  // namespace gradus::apps
