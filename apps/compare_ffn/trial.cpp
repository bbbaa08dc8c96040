#include "compare_ffn/trial.hpp"

#include "common/cli/stop_request.hpp"
#include "compare_ffn/folder.hpp"
#include "gradus/io/checksum.hpp"

namespace gradus::apps {

namespace {

constexpr int kHistoryFormat = 1;

std::string history_text(const History& history) {
  Json curve = Json::array();
  for (const auto& point : history.curve) curve.push_back({point.step, point.seconds, point.loss});
  return Json{{"format", kHistoryFormat},
              {"steps", history.steps},
              {"seconds", history.seconds},
              {"curve", curve},
              {"finished", history.is_finished},
              {"val_loss", history.loss},
              {"live_parameters", history.live_parameters}}
      .dump();
}

History parse_history(std::string_view text, const io::Path& origin) {
  return detail::with_json(text, origin, [&](const Json& json) {
    if (json.at("format") != kHistoryFormat) detail::reject_file(origin, "a newer Gradus wrote this; upgrade");
    const auto number = [](const Json& value) { return value.is_null() ? NAN : value.get<double>(); };
    History history{json.at("steps"),    json.at("seconds"),          {},
                    json.at("finished"), number(json.at("val_loss")), json.at("live_parameters")};
    for (const Json& point : json.at("curve"))
      history.curve.push_back({point.at(0), point.at(1), number(point.at(2))});
    return history;
  });
}

std::string digest_of(const Comparison& comparison, const Contender& contender, const Plan& plan) {
  const nn::GptConfig& m = plan.model;
  const train::Recipe& r = plan.recipe;
  std::string text = Json(ModelFlags::settings_of(m)).dump();
  const auto append = [&](const auto&... values) { ((text += fmt::format(" {}", values)), ...); };
  append(m.vocab, m.dropout, m.init_deviation, plan.seed, plan.reseed, contender.label);
  append(r.steps, r.sequences_in_step(), r.optimizer, r.peak_lr(), r.adam_lr, r.momentum, r.beta2, r.ns_steps);
  append(r.decay_of_weights(), r.clip, r.schedule().warmup, r.decay, r.hold, r.final_factor);
  append(comparison.data_fingerprint, plan.corpus.train.size(), comparison.eval_every, comparison.eval_tokens);
  append(comparison.common.dtype, comparison.common.tf32);
  if (comparison.common.attention_kernel != "deterministic") append(comparison.common.attention_kernel);
  detail::Checksum sum;
  sum.add(text);
  return sum.to_string();
}

}  // namespace

Trial::Trial(const Comparison& comparison, const Contender& contender, Plan its_plan)
    : label(contender.label), plan(std::move(its_plan)), comparison_(&comparison), name_(label.substr(0, 60)) {
  std::ranges::replace_if(
      name_, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  name_ += fmt::format("-seed{}-{}", plan.seed, digest_of(comparison, contender, plan));
  if (comparison.repeats_runs) return;
  if (std::filesystem::exists(file(".json"))) {
    history = parse_history(detail::MappedFile(file(".json")).bytes(), file(".json"));
    const bool lacks_model = comparison.saves_models && !std::filesystem::exists(model_folder());
    if (lacks_model && !history.has_diverged()) history = {};
  } else if (std::filesystem::exists(file(".checkpoint"))) {
    try {
      history = parse_history(train::Checkpoint(file(".checkpoint")).note("history"), file(".checkpoint"));
    } catch (const train::UnknownFormat&) {
      throw;
    } catch (const Error& error) {
      note(fmt::format("{}; that run starts again", error.reason()));
    }
  }
}

void Trial::run(const Engine& engine, const std::function<void()>& on_step) {
  const Comparison& asked = *comparison_;
  const auto learner = engine.start(plan, !asked.no_graph);
  if (history.steps > 0) learner->restore(train::Checkpoint(file(".checkpoint")));
  const Index steps = plan.recipe.steps;
  const Index eval_every = asked.eval_every > 0 ? asked.eval_every : detail::ceil_div(steps, 10);
  for (Stopwatch since_save; history.steps < steps; on_step()) {
    const Stopwatch clock;
    if (const auto result = learner->step(history.steps)) {
      history.seconds += clock.seconds();
      if (!result->was_applied) return finish(*learner, true);
      if (++history.steps % eval_every == 0 || history.steps == steps)
        history.curve.push_back({history.steps, history.seconds, learner->validate(asked.eval_tokens)});
    }

    const bool must_stop = StopRequest::signal_number() != 0;
    const bool is_due = asked.save_every > 0 ? history.steps % asked.save_every == 0 : since_save.seconds() > 60;
    if (history.steps == steps || !(must_stop || is_due)) continue;
    learner->save(file(".checkpoint"), {{"history", history_text(history)}});
    detail::remove_if_own(file(".json"), is_file_of_trial);  // Of a run that is repeated to save its model
    if (must_stop) return;
    since_save = {};
  }
  finish(*learner, false);
}

void Trial::finish(const Learner& learner, bool has_diverged) {
  learner.conclude();
  history.is_finished = true;
  history.live_parameters = learner.live_parameters();
  if (!has_diverged) history.loss = learner.validate(0);
  if (comparison_->saves_models && !history.has_diverged()) {
    for (const char* name : detail::kModelFiles)
      detail::require_replaceable(model_folder() / name, detail::is_model_file);
    learner.save_model(model_folder(), comparison_->model_extras());
  }
  detail::write_output(file(".json"), history_text(history) + "\n", is_file_of_trial);
  detail::remove_if_own(file(".checkpoint"), is_file_of_trial);
}

}  // namespace gradus::apps
