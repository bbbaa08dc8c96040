#include "gradus/io/dlpack.hpp"

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a tensor crosses DLPack as a view that keeps its memory alive") {
  const Index before = Cpu::allocator().stats().in_use;
  {
    auto x = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
    const auto back = from_dlpack<float>(to_dlpack(x.transpose().slice(0, 1, 3)));
    back.fill_(0);
    CHECK_VALUES(x, 1, 0, 0, 4, 0, 0);
    x.fill_(7);
    x = Tensor<float>{};
    CHECK_VALUES(back, 7, 7, 7, 7);
    CHECK_FAILS(from_dlpack<double>(to_dlpack(back)), "the type must be");
  }
  CHECK(Cpu::allocator().stats().in_use == before);
}

TEST_CASE("a bf16 layer sees what the other side wrote into its weight") {
  const auto weight = ones({1, 2});
  CHECK_VALUES(linear(ones<bf16>({2}), weight), 2);
  from_dlpack<float>(to_dlpack(weight)).fill_(3);
  CHECK_VALUES(linear(ones<bf16>({2}), weight), 6);
}

TEST_CASE("from_dlpack reads offsets and missing strides, and releases once") {
  float numbers[] = {0, 1, 2, 3, 4};
  std::int64_t shape[] = {2, 2}, reversed[] = {2, -1};
  int releases = 0;
  DLManagedTensor managed{{numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 4},
                          &releases,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  CHECK_VALUES(from_dlpack<float>(&managed), 1, 2, 3, 4);
  managed.dl_tensor.byte_offset = 2;
  CHECK_FAILS(from_dlpack<float>(&managed), "a multiple of");
  managed.dl_tensor.strides = reversed;
  CHECK_FAILS(from_dlpack<float>(&managed), "must not be negative");
  managed.dl_tensor.device = {kDLCUDA, 0};
  CHECK_FAILS(from_dlpack<float>(&managed), "must be on cpu");
  CHECK(releases == 4);
}

}  // namespace
}  // namespace gradus::testing
