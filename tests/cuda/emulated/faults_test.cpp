// The emulator is worth only what it catches. Each case plants one fault, beside the same code without it.

#include <sys/wait.h>

#include <csignal>

#include "emulator/machine.hpp"
#include "support/testing.hpp"

namespace gradus::testing {
namespace {

namespace gpu = cuda::detail;

/// What the next wait reports. The machine is usable again afterwards.
std::string fault_of(detail::FunctionRef<> action) {
  std::string message = error_of([&] {
    action();
    Cuda::synchronize();
  });
  emulator::take_fault();
  return message;
}

/// The second warp reads what the first wrote.
GRADUS_KERNEL hand_over(float* result, bool has_barrier) {
  if (gpu::thread_in_block() == 0) gpu::shared_numbers<float>()[0] = 5;
  if (has_barrier) gpu::sync_block();
  if (gpu::thread_in_block() == 32) *result = gpu::shared_numbers<float>()[0];
}

GRADUS_KERNEL lone_shuffle(float* result) {
  if (gpu::thread_in_block() < 16) *result = gpu::swap_lanes(1.0F, 1);
}

GRADUS_KERNEL fill_to(float* values, Index last) {
  if (gpu::thread_in_block() <= last) values[gpu::thread_in_block()] = 1;
}

GRADUS_KERNEL store_four(float* first) { gpu::store_pack(first, cuda::Pack<float, 4>(1)); }

TEST_CASE("a 16-byte access that is not aligned is a fault") {
  const auto x = zeros<float, Cuda>({8});
  CHECK(fault_of([&] { gpu::launch(store_four, 1, 1, x.mutable_data() + 4); }) == "nothing was thrown");
  CHECK(fault_of([&] { gpu::launch(store_four, 1, 1, x.mutable_data() + 2); }).find("misaligned") !=
        std::string::npos);
}

TEST_CASE("a missing barrier shows in one of the two orders") {
  const auto result = [](bool has_barrier, bool backwards) {
    const auto x = zeros<float, Cuda>({});
    emulator::settings().runs_backwards = backwards;
    gpu::launch(hand_over, 1, 64, x.mutable_data(), has_barrier);
    const float value = x.item();
    emulator::settings().runs_backwards = false;
    return value;
  };
  CHECK(result(true, false) == 5);
  CHECK(result(true, true) == 5);
  CHECK(result(false, false) == 5);
  CHECK(std::isnan(result(false, true)));
}

TEST_CASE("a shuffle that half a warp skips is a fault") {
  const auto x = zeros<float, Cuda>({});
  CHECK(fault_of([&] { gpu::launch(lone_shuffle, 1, 32, x.mutable_data()); }).find("only some threads") !=
        std::string::npos);
}

TEST_CASE("a write one element out of bounds is a fault, even inside the cached block") {
  const auto fill = [](Index last) {
    return fault_of([&] { gpu::launch(fill_to, 1, 32, Tensor<float, Cuda>::empty({9}).mutable_data(), last); });
  };
  CHECK(fill(8) == "nothing was thrown");
  CHECK(fill(9).find("past the end of a tensor of 36 bytes") != std::string::npos);
}

TEST_CASE("memory that was never written is NaN, even when it comes from the cache") {
  ones<float, Cuda>({3});
  CHECK(std::isnan(Tensor<float, Cuda>::empty({3}).at({2})));
}

TEST_CASE("cuBLAS rejects a wrong leading dimension and a wrong pair of types") {
  const auto a = ones<float, Cuda>({4, 3}), c = zeros<float, Cuda>({3, 3});
  const auto multiply = [&](int leading, cudaDataType c_type) {
    return fault_of([&] {
      const float one = 1, zero = 0;
      gpu::check(cublasGemmEx(gpu::Blas::instance().handle, CUBLAS_OP_N, CUBLAS_OP_T, 3, 3, 4, &one, a.data(),
                              CUDA_R_32F, leading, a.data(), CUDA_R_32F, 3, &zero, c.mutable_data(), c_type, 3,
                              CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                 "gemm");
    });
  };
  CHECK(multiply(3, CUDA_R_32F) == "nothing was thrown");
  CHECK(c.at({2, 2}) == 4);
  CHECK(multiply(2, CUDA_R_32F).find("CUBLAS_STATUS_INVALID_VALUE") != std::string::npos);
  CHECK(multiply(4, CUDA_R_32F).find("reaches outside its tensor") != std::string::npos);
  CHECK(multiply(3, CUDA_R_16BF).find("CUBLAS_STATUS_NOT_SUPPORTED") != std::string::npos);
}

TEST_CASE("host code that reads device memory crashes") {
  const auto x = ones<float, Cuda>({4});
  Cuda::synchronize();
  const pid_t child = fork();
  if (child == 0) {
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));
    static_cast<void>(std::signal(SIGBUS, SIG_DFL));
    _exit(static_cast<int>(*static_cast<const volatile float*>(x.data())));
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status));
}

TEST_CASE("an argument from the host goes stale in a replay, and one on the device does not") {
  const auto by_host = zeros<float, Cuda>({}), by_device = zeros<float, Cuda>({}),
             on_device = zeros<float, Cuda>({});
  int on_host = 0;
  Replay<Cuda> step([&] {
    by_host.copy_(by_host + on_host);
    by_device.copy_(by_device + on_device);
  });
  for (on_host = 1; on_host <= 4; ++on_host) {
    on_device.fill_(on_host);
    step();
  }
  CHECK(by_device.item() == 1 + 2 + 3 + 4);
  CHECK(by_host.item() == 1 + 2 + 2 + 2);
}

TEST_CASE("a capture rejects allocation and waiting") {
  void* block = nullptr;
  CHECK_FAILS(Cuda::Graph([&] { gpu::check(cudaMalloc(&block, 8), "cudaMalloc"); }),
              "cudaErrorStreamCaptureUnsupported");
  CHECK_FAILS(Cuda::Graph([&] { cudaStreamSynchronize(gpu::Stream::instance().handle()); }),
              "cudaStreamEndCapture failed");
  CHECK_FAILS(Cuda::Graph([&] { ones<float, Cuda>({}).item(); }), "cannot copy from the GPU");
}

}  // namespace
}  // namespace gradus::testing
