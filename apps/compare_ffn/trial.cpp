#include "compare_ffn/trial.hpp"

#include "common/outputs.hpp"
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
              {"live_parameters", history.live_parameters},
              {"fingerprint", history.fingerprint},
              {"scalars", history.scalars}}
      .dump();
}

History parse_history(std::string_view text, const io::Path& origin) {
  return detail::with_json(text, origin, [&](const Json& json) {
    if (json.at("format") != kHistoryFormat) detail::reject_file(origin, "a newer Gradus wrote this; upgrade");
    const auto number = [](const Json& value) { return value.is_null() ? NAN : value.get<double>(); };
    History history{json.at("steps"),    json.at("seconds"),          {},
                    json.at("finished"), number(json.at("val_loss")), json.at("live_parameters")};
    history.fingerprint = json.value("fingerprint", Fingerprint{});
    for (const Json& point : json.at("curve"))
      history.curve.push_back({point.at(0), point.at(1), number(point.at(2))});
    const Json scalars = json.value("scalars", Json::object());
    for (const auto& [name, points] : scalars.items()) {
      for (const Json& point : points) history.scalars[name][point.at(0)] = number(point.at(1));
    }
    return history;
  });
}

}  // namespace

std::string digest_of(const Plan& plan, Index revision, const std::string& label) {
  const Setup& setup = *plan.setup;
  const nn::GptConfig& m = plan.model;
  const train::Recipe& r = plan.recipe;
  // Settings that came later count only where they are set, so that earlier runs are still found.
  Settings shape = ModelFlags::settings_of(m);
  std::erase_if(shape, [](const auto& setting) {
    const std::string& value = setting.second.front();
    return setting.first != "tie-embeddings" && (value.empty() || value == "0" || value == "false");
  });
  if (m.stack == "standard") shape.erase("stack");
  std::string text = Json(shape).dump();
  const auto append = [&](const auto&... values) { ((text += fmt::format(" {}", values)), ...); };
  append(m.vocab, m.dropout, m.init_deviation, plan.seed, plan.reseed, label);
  append(r.steps, r.sequences_in_step(), r.optimizer, r.peak_lr(), r.adam_lr, r.momentum, r.beta2, r.ns_steps);
  append(r.decay_of_weights(), r.clip, r.schedule().warmup, r.decay, r.hold, r.final_factor);
  append(setup.data_fingerprint, plan.corpus.train.size(), setup.eval_every, setup.eval_tokens);
  append(setup.common.dtype, setup.common.tf32);
  if (setup.common.attention_kernel != "deterministic") append(setup.common.attention_kernel);
  if (r.document_separator) append(*r.document_separator);
  if (r.document_separator && !plan.corpus.train.inner_separators().empty()) append("whole records");
  if (r.neuron_beta2 > 0 && r.optimizer == "muon") append(r.neuron_beta2);
  if (m.bigrams > 0 || m.value_embeddings) append(r.table_lr_factor);
  if (r.sampled_classes > 0) append("sampled", r.sampled_classes);
  if (revision > 0) append("revision", revision);
  detail::Checksum sum;
  sum.add(text);
  return sum.to_string();
}

Trial::Trial(const Comparison& comparison, const Variant& of_variant, Plan trial_plan)
    : variant(&of_variant), plan(std::move(trial_plan)), comparison_(&comparison) {
  const std::string& label = variant->label;
  std::string stem = label.substr(0, 60);
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  // Each revision of the variant's code has files of its own, so undoing a change finds the earlier runs again.
  for (Index revision = 0;; ++revision) {
    name_ = fmt::format("{}-seed{}-{}", stem, plan.seed, digest_of(plan, revision, label));  // As 0.1 named it
    if (comparison.repeats_runs || (!exists(file(".json")) && !exists(file(".checkpoint"))))
      name_ = fmt::format("run-seed{}-{}", plan.seed, digest_of(plan, revision));
    history = {};
    if (!comparison.repeats_runs) read_history();
    if (is_same_code(history.fingerprint, variant->fingerprint)) break;
    follows_other_code = true;
  }
  const bool lacks_model = comparison.saves_models && !std::filesystem::exists(model_folder());
  if (history.is_finished && lacks_model && !history.has_diverged()) history = {};
  history.fingerprint = variant->fingerprint;
}

void Trial::read_history() {
  if (std::filesystem::exists(file(".json"))) {
    history = parse_history(detail::MappedFile(file(".json")).bytes(), file(".json"));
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

std::optional<train::SessionState> Trial::resume(train::Processes& /*processes*/, const LoadTensors& load) {
  if (history.steps == 0) return std::nullopt;
  const train::Checkpoint checkpoint(file(".checkpoint"));
  load(checkpoint);
  const bool is_due = checkpoint.has_note("validation_is_due") && checkpoint.note("validation_is_due") == "true";
  return train::SessionState{.step = history.steps, .validation_is_due = is_due};
}

void Trial::save(const train::SessionState& state, const SaveTensors& save_tensors) {
  const bool is_over = state.step == plan.recipe.steps && !state.validation_is_due;
  if (state.step == 0 || is_over) return;  // There is nothing to resume.
  save_tensors(file(".checkpoint"), {{"history", history_text(history)},
                                     {"validation_is_due", state.validation_is_due ? "true" : "false"}});
  detail::remove_if_own(file(".json"), is_file_of_trial);  // Of a run that is repeated to save its model
}

train::SessionOptions Trial::session_options() {
  const Setup& setup = *plan.setup;
  return {.eval_every = setup.eval_every > 0 ? setup.eval_every : detail::ceil_div(plan.recipe.steps, 10),
          .eval_tokens = setup.eval_tokens,
          .save_every = setup.save_every,
          .on_step =
              [this](const train::SessionState& state, const train::StepResult& result, double seconds) {
                history.steps = state.step;
                history.seconds += seconds;
                if (state.step % detail::ceil_div(plan.recipe.steps, 50) != 0) return;
                for (const auto& [name, value] : result.scalars) history.scalars[name][state.step] = value;
              },
          .on_validation =
              [this](const train::SessionState& state, const train::Score& score) {
                history.curve.push_back({state.step, history.seconds, score.loss()});
              }};
}

void Trial::finish(double loss, Index live_parameters,
                   const std::function<void(const io::ModelExtras&)>& save_model) {
  history.is_finished = true;
  history.loss = loss;
  history.live_parameters = live_parameters;
  if (comparison_->saves_models && !history.has_diverged()) {
    for (const char* name : detail::kModelFiles)
      detail::require_replaceable(model_folder() / name, detail::is_model_file);
    save_model(plan.setup->model_extras());
  }
  detail::write_output(file(".json"), history_text(history) + "\n");
  detail::remove_if_own(file(".checkpoint"), is_file_of_trial);
}

}  // namespace gradus::apps
