#pragma once

// Processes over MPI. Define GRADUS_WITH_MPI, and link MPI's C library.
#ifdef GRADUS_WITH_MPI

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include <algorithm>

#include "gradus/train/parallel/processes.hpp"

namespace gradus::train {

/// The processes of a communicator. The program calls MPI_Init, and an MPI error ends the job, as is MPI's default.
class MpiProcesses final : public Processes {
 public:
  explicit MpiProcesses(MPI_Comm group = MPI_COMM_WORLD) : group_(group) {
    MPI_Comm machine{};
    MPI_Comm_split_type(group, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    rank = ask(MPI_Comm_rank, group);
    count = ask(MPI_Comm_size, group);
    local_rank = ask(MPI_Comm_rank, machine);
    local_count = ask(MPI_Comm_size, machine);
    MPI_Comm_free(&machine);
  }

  std::vector<double> sum(std::vector<double> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM, group_);
    return values;
  }

  double least(double value) override {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MIN, group_);
    return value;
  }

  std::string broadcast(std::string text) override {
    auto size = static_cast<int>(text.size());
    MPI_Bcast(&size, 1, MPI_INT, 0, group_);
    text.resize(static_cast<std::size_t>(size));
    MPI_Bcast(text.data(), size, MPI_CHAR, 0, group_);
    return text;
  }

  void start_sum(std::span<float> values) override {
    for (std::size_t first = 0; first < values.size(); first += kMost) {
      MPI_Iallreduce(MPI_IN_PLACE, values.data() + first, static_cast<int>(std::min(kMost, values.size() - first)),
                     MPI_FLOAT, MPI_SUM, group_, &requests_.emplace_back());
    }
  }

  void start_broadcast(std::span<float> values, Index source) override {
    for (std::size_t first = 0; first < values.size(); first += kMost) {
      MPI_Ibcast(values.data() + first, static_cast<int>(std::min(kMost, values.size() - first)), MPI_FLOAT,
                 static_cast<int>(source), group_, &requests_.emplace_back());
    }
  }

  /// Most MPI libraries move data only inside a call.
  void advance_sums() override {
    int are_done = 0;
    MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &are_done, MPI_STATUSES_IGNORE);
    if (are_done != 0) requests_.clear();
  }

  void finish_sums() override {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

 private:
  static constexpr std::size_t kMost = std::size_t{1} << 28;  // MPI counts in int.

  static int ask(int (*question)(MPI_Comm, int*), MPI_Comm group) {
    int answer = 0;
    question(group, &answer);
    return answer;
  }

  MPI_Comm group_;
  std::vector<MPI_Request> requests_;
};

}  // namespace gradus::train

#endif
