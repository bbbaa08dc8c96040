// Trains variants of a GPT, and says which differences are more than noise.
// The models are here; the planning, the statistics and the report are beside this file.

#include "common/cli/dispatch.hpp"
#include "common/settings/flops.hpp"
#include "common/settings/step_time.hpp"
#include "compare_ffn/report/report.hpp"

namespace {

using namespace gradus;

/// Weights depend on the seed and their own name alone, so variants share all that lie outside `mlp`.
template <Floating T, Device D>
nn::Gpt<T, D> initial_model(const apps::Plan& plan) {
  const nn::Gpt<T, D> model(plan.model, Rng{plan.seed});
  if (plan.reseed == 0) return model;
  const nn::Gpt<T, D> other(plan.model, Rng{plan.seed}.stream(std::to_string(plan.reseed)));
  const auto ours = model.state(), theirs = other.state();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (ours[i].value.index() == 0 && ours[i].name.find(".mlp.") != std::string::npos)
      std::get<0>(ours[i].value).detach().copy_(std::get<0>(theirs[i].value).detach());
  }
  return model;
}

template <Floating T, Device D>
Index live_parameters(const nn::Gpt<T, D>& model) {
  Index count = 0;
  for (const auto& parameter : model.parameters()) count += apps::live_numbers(parameter, model.config());
  return count;
}

/// A mask may thin on the way.
template <Floating T, Device D>
double mean_flops_per_token(const nn::GptConfig& config) {
  constexpr Index kPoints = 50;
  const nn::Gpt<T, D> model(config, nn::Init::blank());
  double total = 0;
  for (Index point = 0; point < kPoints; ++point) {
    model.on_step({2 * point + 1, 2 * kPoints});
    total += apps::flops_per_token(model);
  }
  return total / kPoints;
}

template <Floating T, Device D>
train::Trainer<T, D> make_trainer(const apps::Plan& plan) {
  apps::set_gpu_options(plan.setup->common);
  const data::Loader loader(plan.corpus.train, plan.model.context, Rng{plan.seed}.stream("data"));
  return {initial_model<T, D>(plan), plan.recipe, loader, {.may_record = !plan.setup->no_graph}};
}

template <Floating T, Device D>
double time_update(const apps::Plan& plan, double most_seconds) {
  auto trainer = make_trainer<T, D>(plan);
  return apps::seconds_in_update(trainer, most_seconds);
}

template <Floating T, Device D>
void run_trial(apps::Trial& trial, const std::function<void()>& on_step) {
  auto trainer = make_trainer<T, D>(trial.plan);
  const nn::Gpt<T, D>& model = trainer.model;
  train::SessionOptions options = trial.session_options();
  options.validate = [&](const train::EvaluateOptions& how) {
    return train::evaluate(model, trial.plan.corpus.validation, how);
  };
  double loss = NAN;
  try {
    train::Session session(trainer, trial, options);
    for (; !session.finished(); on_step()) session.step();
    // The curve's last point is on the same tokens as the others.
    const auto& curve = trial.history.curve;
    if (session.is_complete() && (curve.empty() || curve.back().step < session.state().step)) {
      options.on_validation(session.state(), options.validate({.batch = trial.plan.recipe.batch,
                                                               .most_tokens = options.eval_tokens}));
    }
    const std::optional<train::Score> score = session.finish();
    if (!score) return;
    loss = score->loss();
  } catch (const train::Diverged&) {  // That is a result too.
    model.on_load();
  }
  trial.finish(loss, live_parameters(model),
               [&](const io::ModelExtras& extras) { io::save_model(model, trial.model_folder(), extras); });
}

template <Floating T, Device D>
apps::Engine engine() {
  require(D::kIsHost || std::same_as<T, float> || D::has_fast_bf16(), "flags",
          "bf16 needs a GPU of sm_80 or later");
  apps::load_extensions(type_name<T>(), D::kName);
  return {
      .resolve = nn::resolve<T, D>,
      .ffn_parameters =
          [](const nn::GptConfig& config) {
            return nn::make_ffn<T, D>(config, nn::Init::blank())->parameter_count();
          },
      .parameters =
          [](const nn::GptConfig& config) { return nn::Gpt<T, D>(config, nn::Init::blank()).parameter_count(); },
      .flops_per_token = mean_flops_per_token<T, D>,
      .memory_need = [](const nn::GptConfig& config,
                        const train::Recipe& recipe) { return train::memory_need<T, D>(config, recipe); },
      .memory_limit = D::allocator().limit(),
      .seconds_in_update = time_update<T, D>,
      .run_trial = run_trial<T, D>};
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("compare_ffn", [&] {
    apps::Comparison comparison(argc, argv);
    apps::dispatch(comparison.common, [&]<Floating T, Device D>() {
      const auto results = apps::run_study(comparison, [](const std::string& dtype) {
        return dtype == "bf16" ? engine<bf16, D>() : engine<float, D>();
      });
      if (!results.empty()) apps::publish_report(comparison, results);
    });
  });
}
