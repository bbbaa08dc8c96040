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
  notes_ = {{"reading", job_.input_flags.reads_as_first_release ? "1" : "2"},
            {"settings", job_.to_toml()},
            {"tokenizer", job_.tokenizer ? job_.tokenizer->to_json() : ""},
            {"data", job_.data_fingerprint}};
  if (state && processes.leads()) {
    metrics();
    save_model_(job_.folder.model());  // A kill may have come between the checkpoint and the model.
  }
  return state;
}

void JobStore::save(const train::SessionState& state, const SaveTensors& save_tensors) {
  RunStore::save(state, save_tensors);
  save_model_(job_.target().model());
  if (!job_.is_staged()) return;
  job_.commit_new_run();
  write_to(job_.folder.path());
}

}  // namespace gradus::apps
