#include "common/cli/program.hpp"

#include <csignal>
#include <cstdio>

#include "common/cli/terminal.hpp"
#include "gradus/backend/cpu/cpu.hpp"

namespace gradus::apps {

void CommonFlags::declare(Flags& flags) {
  flags.group("Options");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.add("threads", &threads, "CPU threads; by default, all that this process may use").range(0, 4096);
  flags.add("seed", &seed, "The seed of all random numbers").range(0, 0x1p63);
  flags.add("device", &device, "Where to compute").one_of({"auto", "cpu", "cuda"});
  flags.add("dtype", &dtype, "auto is bf16 where that is faster").one_of({"auto", "f32", "bf16"});
  flags.add("tf32", &tf32, "On a GPU, let f32 products use tensor cores, with 11 significant bits");
  flags
      .add("attention-kernel", &attention_kernel,
           "On a GPU; fastest gives up exact resume, and unfused avoids cuDNN")
      .one_of({"deterministic", "fastest", "unfused"});
  flags.add("memory-limit", &memory_limit, "The most GB that tensors may take on the device").range(0, 1e6);
}

void CommonFlags::resolve(GpuStatus (*find_gpu)()) {
  if (threads == 0 && local_count > 1)  // A launcher may or may not have bound each process to its own cores.
    threads = std::clamp<Index>(std::thread::hardware_concurrency() / local_count, 1, cpu::threads());
  if (threads > 0) cpu::set_threads(static_cast<int>(threads));
  bool has_fast_bf16 = Cpu::has_fast_bf16();
  if (device != "cpu") {
    const GpuStatus gpu = find_gpu();
    if (gpu.problem) {
      require(device == "auto", "flags", "--device cuda is not available: {}", *gpu.problem);
      if (gpu.is_built) note("Using the CPU: " + *gpu.problem);
    } else {
      has_fast_bf16 = gpu.has_fast_bf16;
      require(has_fast_bf16 || dtype != "bf16", "flags", "bf16 needs a GPU of sm_80 or later; use --dtype f32");
      if (gpu.is_emulated) note("The GPU is emulated on the CPU, so no timing means anything.");
    }
    device = gpu.problem ? "cpu" : "cuda";
  }
  if (tf32 && device == "cpu") note("--tf32 has no effect on the CPU");
  if (attention_kernel != "deterministic" && device == "cpu") note("--attention-kernel has no effect on the CPU");
  if (dtype == "auto") dtype = has_fast_bf16 ? "bf16" : "f32";
}

int guarded(const char* program, detail::FunctionRef<> body) {
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // A limit on file size becomes an ordinary write error.
  const auto report = [program](const char* reason, int status) {
    note(fmt::format("{}: {}", program, reason));
    return status;
  };
  try {
    body();
    return 0;
  } catch (const Exit& exit) {
    return exit.status;
  } catch (const Failure& error) {
    return report(error.reason(), 1);
  } catch (const io::WriteError& error) {
    return report(error.reason(), 1);
  } catch (const DeviceError& error) {
    return report(error.reason(), 1);
  } catch (const Error& error) {
    return report(error.reason(), 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

void print(const std::string& text) { print_with_escapes(inert_on_terminal(text, STDOUT_FILENO)); }

void print_with_escapes(const std::string& text) {
  const bool is_written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!is_written) detail::fail_to_write("the standard output");
}

void print_json(const Json& object) { print(object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"); }

}  // namespace gradus::apps
