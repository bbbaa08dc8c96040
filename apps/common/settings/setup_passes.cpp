// How a step divides into passes that fit in memory.

#include "common/settings/setup.hpp"

namespace gradus::apps {

void Setup::plan_passes(train::MemoryNeed need, Index limit) {
  note_unused_flags();
  need.fixed -= need.optimizer_state * (1 - 1 / static_cast<double>(processes_));
  const bool is_auto = recipe.batch == 0;
  const Index context = model().context;
  Index sequences = (is_auto ? train::Recipe{}.batch : recipe.batch) * recipe.accumulate * processes_;
  if (step_tokens > 0) {
    // A resumed run may have other processes, and then --batch is only the most in a pass.
    const Index unit = is_auto || stored_batching_ ? context : context * recipe.batch * processes_;
    require(step_tokens % unit == 0, "flags",
            "--step-tokens must be a multiple of --batch times --context{}, {}; got {}",
            processes_ > 1 ? " times the processes" : "", unit, step_tokens);
    sequences = step_tokens / context;
  }

  if (stored_batching_) {
    const Index batch = stored_batching_->batch, expected = batch * stored_batching_->accumulate;
    if ((is_auto || processes_ > 1) && step_tokens == 0) sequences = expected;
    require(sequences == expected, "flags", "--batch times --accumulate must stay {} in the run in {}; got {}",
            expected, stored_batching_->owner, sequences);
  }
  require(sequences % processes_ == 0, "flags", "a step has {} sequences, which {} processes cannot share evenly",
          sequences, processes_);
  const Index share = sequences / processes_;
  // Inputs and targets: of this step, of the next, and of the next as it is gathered.
  const double id_bytes = 6.0 * sizeof(Index) * static_cast<double>(share) * static_cast<double>(context);
  const double available = static_cast<double>(limit) - id_bytes;
  require(available > 0, "flags",
          "the ids of a step's {} sequences of {} tokens need {} of memory, and there is {}; lower --batch, "
          "--accumulate "
          "or --step-tokens",
          share, context, detail::byte_size(id_bytes), detail::byte_size(static_cast<double>(limit)));
  if (is_auto && stored_batching_ && need.total(stored_batching_->batch) <= available) {
    recipe.batch = stored_batching_->batch;  // Other passes would round differently.
  }
  if (recipe.batch == 0) {
    // Beyond a few thousand tokens, a larger pass gains a CPU nothing.
    const double useful = common.device == "cpu" ? need.total(detail::ceil_div(4096, context)) / 0.89 : available;
    recipe.batch = need.largest_batch(share, std::min(available, useful));
  }
  while (share % recipe.batch != 0) recipe.batch = std::min(recipe.batch - 1, share);
  recipe.accumulate = sequences / recipe.batch;

  memory_bytes = need.total(recipe.batch) + id_bytes;
  if (need.total(recipe.batch) <= available) return;
  const std::string problem =
      fmt::format("training needs about {} of memory, and there is {}", detail::byte_size(memory_bytes),
                  detail::byte_size(static_cast<double>(limit)));
  require(need.total(1) <= available, "flags",
          "{}. Even --batch 1 with --accumulate needs {}; {}lower --layers, --dim or --context", problem,
          detail::byte_size(need.total(1) + id_bytes), recipe.recompute ? "" : "try --recompute, or ");
  const Index batch = need.largest_batch(share, available);
  fail("flags", "{}; --batch {} --accumulate {} makes the same update and fits", problem, batch, share / batch);
}

}  // namespace gradus::apps
