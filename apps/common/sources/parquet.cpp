#include "common/sources/parquet.hpp"

#ifdef GRADUS_PARQUET_ROWS

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "gradus/core/system.hpp"

extern char** environ;

namespace gradus::apps {

namespace {

/// Beside this program, where both are installed; or else where it was built.
io::Path parquet_rows_program() {
  const io::Path beside = io::Path(detail::own_executable()).replace_filename("parquet_rows");
  return beside.is_absolute() && std::filesystem::exists(beside) ? beside : GRADUS_PARQUET_ROWS;
}

/// The program parquet_rows, while it runs.
class RowStream {
 public:
  RowStream(const io::Path& path, const std::string& column) : path_(path) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) detail::reject_file(path, "{}", detail::last_system_error());
    const detail::File writing(ends[1], path);
    output_.reset(fdopen(ends[0], "r"));
    if (!output_) throw std::bad_alloc();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addclose(&actions, ends[0]);
    const io::Path program = parquet_rows_program();
    const std::array<const char*, 4> arguments{program.c_str(), path.c_str(), column.c_str(), nullptr};
    errno = posix_spawn(&child_, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()), environ);
    const std::string problem = errno == 0 ? "" : detail::last_system_error();
    posix_spawn_file_actions_destroy(&actions);
    if (!problem.empty()) detail::reject_file(path, "cannot start {}: {}", arguments[0], problem);
  }
  RowStream(const RowStream&) = delete;
  RowStream& operator=(const RowStream&) = delete;
  ~RowStream() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  /// Throws the program's message if one comes in place of the number.
  Index number() {
    Index value = 0;
    fill(&value, sizeof value);
    if (value < 0) detail::reject_file(path_, "{}", text(-value));
    return value;
  }

  std::string text(Index size) {
    std::string bytes(static_cast<std::size_t>(size), '\0');
    fill(bytes.data(), bytes.size());
    return bytes;
  }

 private:
  void fill(void* target, std::size_t size) {
    if (std::fread(target, 1, size, output_.get()) != size)
      detail::reject_file(path_, "Arrow stopped while reading it");
  }

  const io::Path& path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> output_{nullptr, std::fclose};
  pid_t child_ = 0;
};

}  // namespace

void read_parquet(const io::Path& path, const std::string& column, data::RowConsumer consume) {
  detail::MappedFile(path).reject_lfs_pointer();
  RowStream stream(path, column);
  const Index rows = stream.number();
  for (Index row = 1; row <= rows; ++row) {
    consume(stream.text(stream.number()), static_cast<double>(row) / static_cast<double>(rows));
  }
}

}  // namespace gradus::apps

#else

void gradus::apps::read_parquet(const io::Path& path, const std::string& /*column*/,
                                data::RowConsumer /*consume*/) {
  detail::reject_file(path,
                      "Parquet needs Apache Arrow, and this build has none; install libparquet and run CMake with "
                      "-DGRADUS_ARROW_ROOT=its prefix");
}

#endif
