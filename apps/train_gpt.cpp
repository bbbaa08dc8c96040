// Trains a GPT. The loop is here; flags, logging and checkpoints are in support/.

#include "gradus/data/loader.hpp"
#include "support/trainee.hpp"

namespace {

using namespace gradus;

template <Floating T, Device D>
void train_gpt(apps::Job& job) {
  const train::Recipe& recipe = job.recipe;
  const nn::Gpt<T, D> model = apps::build_model<T, D>(job);
  auto optimizer = train::make_optimizer(model.parameters(), recipe);
  const optim::Schedule schedule = recipe.schedule();
  const data::Loader loader(job.corpus.train, model.config().context, job.rng("data"));

  apps::Run run(job, apps::as_trainee(job, model, optimizer));

  // A GPU records `update` once and replays it, so what goes in and out stays in these tensors.
  const Index sequences = recipe.sequences_in_step();
  const data::Batch<D> batch = loader.batch<D>(run.step() * sequences, sequences);
  const auto loss = zeros<float, D>({}), gradient_norm = zeros<float, D>({});
  const auto update = [&] {
    loss.fill_(0);
    for (Index pass = 0; pass < recipe.accumulate; ++pass) {
      const auto [inputs, targets] = batch.part(pass, recipe.accumulate);  // [batch, time]
      const auto share = model.loss(inputs, targets) / recipe.accumulate;
      share.backward();  // Gradients add up over the passes.
      loss += share.detach();
    }
    gradient_norm.copy_(optimizer.clip_grad_norm(recipe.clip));
    optimizer.step(loss);  // It changes nothing if the loss or a gradient is not finite.
    optimizer.zero_grad();
  };

  Replay<D> replay(update, !job.no_graph);
  while (run.goes_on()) {
    const Index step = run.step();
    if (model.on_step({step, recipe.steps})) replay.reset();  // DSMFN's mask follows its schedule.
    optimizer.set_lr_factor(schedule(step));
    replay();
    batch.copy_(loader.batch<D>((step + 1) * sequences, sequences));  // While the device is still at work
    run.finish_step({loss.item(), gradient_norm.item(), optimizer.last_step_applied()});
  }
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("train_gpt", [&] {
    apps::Job job(argc, argv);
    try {
      apps::dispatch(job.common, [&]<Floating T, Device D>() { train_gpt<T, D>(job); });
    } catch (const OutOfMemory& error) {
      throw apps::Failure(
          fmt::format("{}; lower --batch and raise --accumulate by the same factor", error.reason()));
    }
  });
}
