// How a step divides into passes that fit in memory.

#include "support/job.hpp"
#include "support/toml.hpp"

namespace gradus::apps {

void Job::plan_passes(const train::MemoryNeed& need, Index limit) {
  const bool is_auto = recipe.batch == 0;
  const auto available = static_cast<double>(limit);
  const Index context = model().context;
  Index sequences = (is_auto ? train::Recipe{}.batch : recipe.batch) * recipe.accumulate;
  if (step_tokens_ > 0) {
    const Index unit = is_auto ? context : context * recipe.batch;
    require(step_tokens_ % unit == 0, "flags",
            "--step-tokens must be a multiple of --batch times --context, {}; got {}", unit, step_tokens_);
    sequences = step_tokens_ / context;
  }

  if (checkpoint) {
    const Settings stored = parse_toml(checkpoint->note("settings"), checkpoint->path());
    const Index batch = std::stoll(stored.at("batch").at(0)),
                expected = batch * std::stoll(stored.at("accumulate").at(0));
    if (is_auto && step_tokens_ == 0) sequences = expected;
    require(sequences == expected, "flags", "--batch times --accumulate must stay {} in the run in {}; got {}",
            expected, out_, sequences);
    if (is_auto && need.total(batch) <= available) recipe.batch = batch;  // Other passes would round differently.
  }
  if (recipe.batch == 0) {
    // Beyond a few thousand tokens, a larger pass gains a CPU nothing.
    const double useful = common.device == "cpu" ? need.total(detail::ceil_div(4096, context)) / 0.89 : available;
    recipe.batch = need.largest_batch(sequences, std::min(available, useful));
  }
  recipe.accumulate = sequences / recipe.batch;

  memory_bytes = need.total(recipe.batch);
  if (memory_bytes <= available) return;
  const std::string problem = fmt::format("training needs about {} of memory, and there is {}",
                                          detail::byte_size(memory_bytes), detail::byte_size(available));
  require(need.total(1) <= available, "flags",
          "{}. Even --batch 1 with --accumulate needs {}; {}lower --layers, --dim or --context", problem,
          detail::byte_size(need.total(1)), recipe.recompute ? "" : "try --recompute, or ");
  const Index batch = need.largest_batch(sequences, available);
  fail("flags", "{}; --batch {} --accumulate {} makes the same update and fits", problem, batch, sequences / batch);
}

}  // namespace gradus::apps
