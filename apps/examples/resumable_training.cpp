// Fits a small network to a sine, on any number of MPI processes. Ctrl-C saves, and the next start goes on exactly.

#include <gradus/gradus.hpp>
#include <gradus/train/mpi.hpp>
#include <gradus/train/session.hpp>

using namespace gradus;

struct Regression : nn::Module<float> {
  nn::Linear<float> hidden, output;
  explicit Regression(const nn::Init& init) : hidden(1, 32, init / "hidden"), output(32, 1, init / "output") {
    add(hidden, output);
  }
  Tensor<float> loss(const Tensor<float>& x, const Tensor<float>& y) const {
    return mse_loss(output(tanh(hidden(x))), y);
  }
};

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  train::MpiProcesses processes;
  const auto examples = [](Index first, Index count) {  // They depend on their numbers alone.
    const auto x = 3 * sin(cast<float>(arange(first, first + count))).unsqueeze(1);
    return data::Batch{x, sin(x)};
  };
  const train::Recipe recipe{.steps = 500, .batch = 16, .accumulate = 4, .optimizer = "adamw", .lr = 0.02};
  train::Trainer trainer(Regression(Rng{1}), recipe, examples, {.processes = &processes});

  const train::StopRequest stop_request;
  train::RunStore store("runs/sine");
  train::Session session(trainer, store, {.stop_after = argc > 1 ? std::stoll(argv[1]) : 0});
  while (!session.finished()) session.step();
  session.finish();
  if (processes.leads()) fmt::print("step {}: loss {:.6f}\n", session.state().step, session.state().train_loss);
  MPI_Finalize();
}
