#include <sys/wait.h>

#include <atomic>
#include <optional>
#include <thread>

#include "support/models.hpp"

// One model with several users: generators, caches, threads and forked processes.
namespace gradus::testing {
namespace {

template <Floating T>
std::vector<Index> continuation(nn::Generator<T> generator) {
  std::vector<Index> tokens(16);
  for (Index& token : tokens) token = generator.next();
  return tokens;
}

/// In training mode with dropout, with a frozen mask, and with no cache filled yet.
template <Floating T>
nn::Gpt<T> shared_model() {
  nn::GptConfig config = tiny_gpt();
  config.dropout = 0.5;
  const nn::Gpt<T> model(config, Rng{1});
  model.on_step({99, 100});
  return model;
}

TEST_CASE("a generator, and what is taken from a model, outlive a temporary model") {
  const auto model = shared_model<float>();
  const nn::Generator generator(shared_model<float>(), {1, 2}, {}, Rng{});
  const auto& config = shared_model<float>().config();
  CHECK(continuation(generator) == continuation(nn::Generator(model, {1, 2}, {}, Rng{})));
  CHECK(config.ffn == model.config().ffn);
  for (const auto& block : shared_model<float>().blocks()) CHECK(block.name().starts_with("layers."));
}

TEST_CASE("copies of a cache continue apart") {
  const auto model = shared_model<float>();
  const nn::Inference inference(model);
  const auto ids = [](const Values& list) { return tensor<Index>(list).unsqueeze(0); };
  nn::KvCache<float> cache;
  for (const double id : {1, 2, 3}) model(ids({id}), &cache);  // It has room for a fourth.
  auto other = cache;
  model(ids({4}), &cache);
  model(ids({9}), &other);
  CHECK_CLOSE(model(ids({5}), &cache), model(ids({1, 2, 3, 4, 5})).select(1, -1), kTolerance<float>);
}

TEST_CASE("a model trains again only when the last of its inference scopes has ended") {
  const auto model = shared_model<float>();
  std::atomic<int> stage = 0;
  std::optional<nn::Inference<float, Cpu>> first(std::in_place, model);
  std::thread other([&] {
    const nn::Inference second(model);
    for (stage = 1; stage != 2;) std::this_thread::yield();
  });
  while (stage != 1) std::this_thread::yield();
  first.reset();
  CHECK_FALSE(model.is_training());
  stage = 2;
  other.join();
  CHECK(model.is_training());
}

TEST_CASE_TEMPLATE("threads generate from one model what each would alone", T, float, bf16) {
  const auto model = shared_model<T>();
  std::vector<std::vector<Index>> texts(4);
  std::vector<std::thread> threads;
  threads.reserve(texts.size());
  for (Index i = 0; i < 4; ++i)
    threads.emplace_back([&, i] { texts[i] = continuation(nn::Generator(model, {i}, {}, Rng{})); });
  for (std::thread& thread : threads) thread.join();
  for (Index i = 0; i < 4; ++i) CHECK(texts[i] == continuation(nn::Generator(shared_model<T>(), {i}, {}, Rng{})));
  CHECK(model.is_training());
}

TEST_CASE("a forked child computes, whatever the parent's other workers were doing") {
  const ThreadCount threads(3);
  const auto model = shared_model<bf16>();
  const auto expected = continuation(nn::Generator(model, {1}, {}, Rng{}));
  std::atomic<bool> stops = false;
  std::thread busy([&] {
    while (!stops) {
      nn::Generator(model, {2}, {}, Rng{}).next();
      cpu::parallel_for(64, [](Index /*task*/) { zeros({1}); });
    }
  });
#ifdef GRADUS_ADDRESS_SANITIZER  // Its own malloc may stay locked in the child.
  stops = true;
  busy.join();
#endif
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // A hang becomes a failure.
      bool is_right = sum(ones({1 << 16})).item() == 1 << 16;
      cpu::set_threads(2);
      is_right = is_right && continuation(nn::Generator(model, {1}, {}, Rng{})) == expected;
      _exit(is_right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
    if (status != 0) break;
  }
  stops = true;
  if (busy.joinable()) busy.join();
}

}  // namespace
}  // namespace gradus::testing
