// Trains a GPT. The loop is here; flags, logging and checkpoints are in support/.

#include "gradus/data/loader.hpp"
#include "gradus/train/buffer_snapshot.hpp"
#include "train_gpt/launch.hpp"
#include "train_gpt/trainee.hpp"

namespace {

using namespace gradus;

template <Floating T, Device D>
void train_gpt(apps::Job& job) {
  const train::Recipe& recipe = job.recipe;
  const nn::Gpt<T, D> model = apps::build_model<T, D>(job);
  auto optimizer = train::make_optimizer(model.parameters(), recipe);
  const optim::Schedule schedule = recipe.schedule();
  const data::Loader loader(job.corpus.train, model.config().context, job.rng("data"));
  train::DataParallel<D> others(model, job.processes);  // It does nothing without mpirun.

  apps::Run run(job, apps::as_trainee(job, model, optimizer, others));

  const Index passes = recipe.accumulate / job.processes.count, sequences = passes * recipe.batch;
  const auto batch_for = [&](Index step) {
    return loader.batch<D>(step * recipe.sequences_in_step() + job.processes.rank * sequences, sequences);
  };

  // A GPU records `update` once and replays it, so what goes in and out stays in these tensors.
  const data::Batch<D> batch = batch_for(run.step());
  const auto loss = zeros<float, D>({}), gradient_norm = zeros<float, D>({});
  const auto forward = [&](Index pass) {
    const auto [inputs, targets] = batch.part(pass, passes);  // [batch, time]
    return model.loss(inputs, targets) / recipe.accumulate;
  };
  // A signal abandons a step between its passes. A recorded step runs no host code, so it cannot.
  const bool may_abandon = passes > 1 && (D::kIsHost || job.no_graph || job.processes.count > 1);
  const detail::BufferSnapshot<float, D> before_step(model);
  const auto update = [&] {
    loss.fill_(0);
    others.begin(passes, [&] { forward(0); });
    for (Index pass = 0; pass < passes; ++pass) {
      if (may_abandon && pass > 0 && run.must_stop()) return before_step.restore();
      const auto share = forward(pass);
      if (pass == passes - 1) others.before_last_backward();
      share.backward();  // Gradients add up over the passes.
      loss += share.detach();
    }
    others.finish(loss);
    gradient_norm.copy_(optimizer.clip_grad_norm(recipe.clip));
    optimizer.step(loss);  // It changes nothing if the loss or a gradient is not finite.
    optimizer.zero_grad();
  };

  Replay<D> replay(update, !job.no_graph);
  while (run.goes_on()) {
    const Index step = run.step();
    if (may_abandon) before_step.take();
    if (model.on_step({step, recipe.steps})) replay.reset();  // DSMFN's mask follows its schedule.
    optimizer.set_lr_factor(schedule(step));
    replay();
    if (!run.goes_on()) break;
    batch.copy_(batch_for(step + 1));  // While the device is still at work
    run.finish_step({loss.item(), gradient_norm.item(), optimizer.last_step_applied()});
  }
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  return apps::launched("train_gpt", {argv, argv + argc}, [&](train::Processes& processes) {
    apps::Job job(argc, argv, processes);
    try {
      apps::dispatch(job.common, [&]<Floating T, Device D>() { train_gpt<T, D>(job); });
    } catch (const OutOfMemory& error) {
      throw apps::Failure(
          fmt::format("{}; lower --batch and raise --accumulate by the same factor", error.reason()));
    }
  });
}
