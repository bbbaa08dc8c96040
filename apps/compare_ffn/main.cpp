// Trains the same GPT with different feedforward layers, and says which differences are more than noise.
// The models are here; the planning, the statistics and the report are in support/compare/.

#include "common/cli/dispatch.hpp"
#include "common/cli/stop_request.hpp"
#include "compare_ffn/report.hpp"

namespace {

using namespace gradus;

/// Weights depend on the seed and their own name alone, so variants share all that lie outside `mlp`.
template <Floating T, Device D>
nn::Gpt<T, D> initial_model(const apps::Plan& plan) {
  const nn::Gpt<T, D> model(plan.model, Rng{plan.seed});
  if (plan.reseed == 0) return model;
  const nn::Gpt<T, D> other(plan.model, Rng{plan.seed}.stream(std::to_string(plan.reseed)));
  for (std::size_t layer = 0; layer < model.blocks().size(); ++layer) {
    const auto ours = model.blocks()[layer].ffn->state(), theirs = other.blocks()[layer].ffn->state();
    for (std::size_t i = 0; i < ours.size(); ++i) {
      if (ours[i].value.index() == 0)
        std::get<0>(ours[i].value).detach().copy_(std::get<0>(theirs[i].value).detach());
    }
  }
  return model;
}

template <Floating T, Device D>
class GptLearner final : public apps::Learner {
 public:
  GptLearner(const apps::Plan& plan, bool may_record)
      : plan_(plan),
        trainer_(initial_model<T, D>(plan), plan.recipe,
                 data::Loader(plan.corpus.train, plan.model.context, Rng{plan.seed}.stream("data")), may_record) {}

  std::optional<train::StepResult> step(Index done) override {
    return trainer_.step_unless(done, [] { return apps::StopRequest::signal_number() != 0; });
  }

  void conclude() const override { trainer_.model.on_load(); }

  double validate(Index most_tokens) const override {
    const train::EvaluateOptions options{.batch = plan_.recipe.batch, .most_tokens = most_tokens};
    return train::evaluate(trainer_.model, plan_.corpus.validation, options).loss();
  }

  void save(const io::Path& file, const io::Metadata& notes) const override {
    train::save_checkpoint(file, trainer_.model, trainer_.optimizer, notes);
  }

  void restore(const train::Checkpoint& checkpoint) const override {
    checkpoint.restore(trainer_.model, trainer_.optimizer);
  }

  void save_model(const io::Path& folder, const io::ModelExtras& extras) const override {
    io::save_model(trainer_.model, folder, extras);
  }

  Index live_parameters() const override {
    Index count = 0;
    for (const auto& parameter : trainer_.model.parameters()) {
      const auto flags = parameter.live.defined() ? parameter.live.to_vector() : std::vector{1.0F};
      count += parameter.value.numel() / std::ssize(flags) * (std::ssize(flags) - std::ranges::count(flags, 0.0F));
    }
    return count;
  }

 private:
  apps::Plan plan_;
  train::Trainer<T, D> trainer_;
};

template <Floating T, Device D>
apps::Engine engine() {
  return {
      .resolve = nn::resolve<T, D>,
      .ffn_parameters =
          [](const nn::GptConfig& config) {
            return detail::variants<T, D>().ffn.make(config.ffn, config, nn::Init::blank())->parameter_count();
          },
      .parameters =
          [](const nn::GptConfig& config) { return nn::Gpt<T, D>(config, nn::Init::blank()).parameter_count(); },
      .memory_need = train::memory_need<T, D>,
      .memory_limit = D::allocator().limit(),
      .start = [](const apps::Plan& plan, bool may_record) -> std::unique_ptr<apps::Learner> {
        return std::make_unique<GptLearner<T, D>>(plan, may_record);
      }};
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("compare_ffn", [&] {
    apps::Comparison comparison(argc, argv);
    apps::dispatch(comparison.common, [&]<Floating T, Device D>() {
      const auto standings = apps::run_study(comparison, engine<T, D>());
      if (!standings.empty()) apps::publish_report(comparison, standings);
    });
  });
}
