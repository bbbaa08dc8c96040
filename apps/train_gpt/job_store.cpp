#include "train_gpt/job_store.hpp"

namespace gradus::apps {

std::optional<train::SessionState> JobStore::resume(train::Processes& processes, const LoadTensors& load) {
  std::optional<train::SessionState> state;
  if (job_.checkpoint) {
    load(*job_.checkpoint);
    if (!job_.init.empty() && !job_.converts) on_load_();
    state = continue_from(*job_.checkpoint);
    note(fmt::format("Resuming {} at step {}", job_.folder.path().string(), state->step));
  }
  job_.open_folder();
  job_.checkpoint.reset();
  write_to(job_.target().path());
  notes_ = {{"settings", job_.to_toml()},
            {"tokenizer", job_.tokenizer ? job_.tokenizer->to_json() : ""},
            {"data", job_.data_fingerprint}};
  if (job_.tokenizer) notes_["tokenizer_config"] = job_.tokenizer->model_files().at("tokenizer_config.json");
  if (job_.source) notes_["source"] = "kept";
  if (state && processes.leads()) {
    metrics();
    save_model_(job_.folder, state->step);  // A kill may have come between the checkpoint and the model.
  }
  return state;
}

void JobStore::save(const train::SessionState& state, const SaveTensors& save_tensors) {
  // At step 0, a checkpoint would only repeat --init.
  if (state.step > 0 || job_.init.empty()) RunStore::save(state, save_tensors);
  save_model_(job_.target(), state.step);
  if (!job_.is_staged()) return;
  job_.commit_new_run();
  write_to(job_.folder.path());
}

void JobStore::log(Index step, const Metrics& values) {
  RunStore::log(step, values);
  if (!job_.writes_tensorboard) return;
  // A validation that was put off belongs to the checkpoint's own step, whose other values must stay.
  if (!events_)
    events_.emplace(job_.folder.tensorboard(), values.front().first == "val_loss" && step > 0 ? step + 1 : step);
  events_->add(step, values);
}

}  // namespace gradus::apps
