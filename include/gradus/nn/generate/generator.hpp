#pragma once

// Autoregressive generation.

#include <algorithm>
#include <atomic>
#include <vector>

#include "gradus/nn/generate/batched_step.hpp"
#include "gradus/nn/language_model.hpp"

namespace gradus {
namespace detail {

/// Another one at each call, in the same order in each run of a program.
inline Rng unused_rng() {
  static std::atomic<std::uint64_t> calls{0};
  return Rng{calls++};
}

}  // namespace detail

namespace nn {

/// Continues prompts one token at a time. Each prompt is read on its own. Then a Gpt with the standard attention
/// takes all sequences in one pass, and any other model takes them in turn.
template <Floating T, Device D = Cpu>
class Generator {
 public:
  /// The first sequence draws from `rng`, and sequence i from `rng.stream(std::to_string(i))`.
  template <LanguageModel Model, std::same_as<std::vector<std::vector<Index>>> Prompts>
  Generator(const Model& model, const Prompts& prompts, Sampling options = {}, Rng rng = detail::unused_rng())
      : forward_([model](const Ids& ids, const Ids& positions, KvCache<T, D>& cache) {
          const Inference inference(model);
          return detail::last_logits(model, ids, cache, positions);
        }),
        takes_batches_(std::same_as<Model, Gpt<T, D>>),
        context_(model.context()),
        options_(std::move(options)) {
    options_.check();
    for (const std::vector<Index>& prompt : prompts) {
      require(!prompt.empty(), "generate", "the prompt must have at least one token");
      const Rng own = sequences_.empty() ? rng : rng.stream(std::to_string(sequences_.size()));
      sequences_.push_back({prompt, {own.key(), own.counter()}});
      sequences_.back().kept = std::min<Index>({options_.kept_start, context_ / 4, std::ssize(prompt)});
    }
  }

  template <LanguageModel Model>
  Generator(const Model& model, std::vector<Index> prompt, Sampling options = {}, Rng rng = detail::unused_rng())
      : Generator(model, std::vector<std::vector<Index>>{std::move(prompt)}, std::move(options), rng) {}

  /// A copy goes on independently, with the same random numbers.
  Generator(const Generator& other)
      : forward_(other.forward_),
        takes_batches_(other.takes_batches_),
        context_(other.context_),
        vocab_(other.vocab_),
        options_(other.options_),
        sequences_(other.with_own_caches()) {}
  Generator(Generator&&) noexcept = default;
  Generator& operator=(Generator&&) noexcept = default;
  Generator& operator=(const Generator& other) { return *this = Generator(other); }

  /// Adds a token to each sequence that has not finished.
  void step() {
    require(!finished(), "generate", "every sequence has finished");
    if (batch_ && !can_keep_batch()) end_batch();
    if (!batch_) rows_ = unfinished();
    if (!batch_ && can_start_batch()) start_batch();
    const std::vector<double> results = batch_ ? (*batch_)() : step_each();
    for (std::size_t row = 0; row < rows_.size(); ++row) take(*rows_[row], results[2 * row], results[2 * row + 1]);
  }

  /// A step, and the first sequence's new token.
  Index next() {
    step();
    return sequences_.front().tokens.back();
  }

  /// Steps until all have finished.
  Generator& run() & {
    require(options_.most_tokens > 0, "generate", "run() needs most_tokens, or it might never end");
    while (!finished()) step();
    return *this;
  }
  Generator run() && { return std::move(run()); }

  bool finished() const { return std::ranges::all_of(sequences_, &Sequence::is_finished); }
  bool finished(Index sequence) const { return at(sequence).is_finished; }

  /// What follows the prompt, with the stop token if there was one.
  std::vector<Index> tokens(Index sequence = 0) const {
    return {at(sequence).tokens.begin() + at(sequence).prompt, at(sequence).tokens.end()};
  }
  /// Of those, by the model's own softmax: before the temperature, the penalty, top-k and top-p.
  std::vector<double> log_probabilities(Index sequence = 0) const { return at(sequence).log_probabilities; }

  /// Makes all tokens so far and then `ids` a sequence's prompt, as for the next turn of a chat. It keeps the
  /// cache.
  void extend(const std::vector<Index>& ids, Index sequence = 0) {
    at(sequence);
    end_batch();
    Sequence& extended = sequences_[static_cast<std::size_t>(sequence)];
    extended.tokens.insert(extended.tokens.end(), ids.begin(), ids.end());
    extended.prompt = std::ssize(extended.tokens);
    extended.log_probabilities.clear();
    extended.is_finished = false;
  }

 private:
  using Ids = Tensor<Index, D>;
  using Sequence = detail::Sequence<T, D>;

  const Sequence& at(Index sequence) const {
    require(sequence >= 0 && sequence < std::ssize(sequences_), "generate", "there are {} sequences; got {}",
            sequences_.size(), sequence);
    return sequences_[static_cast<std::size_t>(sequence)];
  }

  std::vector<Sequence*> unfinished() {
    std::vector<Sequence*> rows;
    for (Sequence& sequence : sequences_) {
      if (!sequence.is_finished) rows.push_back(&sequence);
    }
    return rows;
  }

  /// A pass for each row. One that equals the row before it shares that one's pass.
  std::vector<double> step_each() {
    std::vector<Tensor<T, D>> logits;
    const Sequence* before = nullptr;
    for (Sequence* row : rows_) {
      const std::vector<Index> ids = row->unread(context_);
      if (before != nullptr && before->tokens == row->tokens && before->skipped == row->skipped) {
        row->cache = before->cache;
        logits.push_back(logits.back());
      } else {
        logits.push_back(forward_(Ids::from({1, std::ssize(ids)}, ids), {}, row->own_cache()));
      }
      before = row;
    }
    vocab_ = logits.front().size(1);
    const detail::Sampler<D> sampler(options_, rows_, vocab_);
    sampler.draw(cat(logits));
    return sampler.results();
  }

  void take(Sequence& sequence, double id, double log_probability) const {
    if (sequence.is_finished) {
      sequence.cached = 0;  // Its row of the batch has gone on without it.
      return;
    }
    require(id >= 0, "sample",
            "the logits must hold no NaN, and their largest must be finite; the model's weights may be damaged");
    sequence.cached = sequence.seen();
    sequence.tokens.push_back(static_cast<Index>(id));
    sequence.log_probabilities.push_back(log_probability);
    ++sequence.draws.counter;
    sequence.is_finished = std::ssize(sequence.log_probabilities) == options_.most_tokens ||
                           std::ranges::count(options_.stop_ids, sequence.tokens.back()) > 0;
  }

  bool can_start_batch() const {
    const auto is_ready = [this](const Sequence* row) {
      return row->cache && row->cached + 1 == row->seen() && row->seen() <= context_ &&
             std::ranges::all_of(row->cache->layers, [](const auto& layer) { return layer.window.has_value(); });
    };
    // An observer may ask for attention's weights, which a batch never has.
    return takes_batches_ && detail::autograd_state().observer == nullptr && std::ranges::all_of(rows_, is_ready);
  }

  void start_batch() {
    Index most = 0;
    for (const Sequence* row : rows_) {
      const Index left = options_.most_tokens - std::ssize(row->log_probabilities);
      most =
          std::max(most, options_.most_tokens > 0 ? row->cached + std::min(left, context_) : 2 * row->cached + 256);
    }
    batch_ =
        std::make_unique<detail::BatchedStep<T, D>>(forward_, rows_, options_, vocab_, std::min(most, context_));
  }

  /// Until a row is full, or half of them have finished.
  bool can_keep_batch() const {
    const auto is_full = [this](const Sequence* row) {
      return !row->is_finished && row->seen() > batch_->capacity;
    };
    return detail::autograd_state().observer == nullptr && std::ranges::none_of(rows_, is_full) &&
           2 * std::ranges::count_if(rows_, &Sequence::is_finished) < std::ssize(rows_);
  }

  /// The sequences, with the caches that the batch has taken from them.
  std::vector<Sequence> with_own_caches() const {
    std::vector<Sequence> all = sequences_;
    for (std::size_t row = 0; batch_ && row < rows_.size(); ++row) {
      if (rows_[row]->cached == 0) continue;
      all[static_cast<std::size_t>(rows_[row] - sequences_.data())].cache =
          std::make_shared<KvCache<T, D>>(batch_->cache_of(static_cast<Index>(row), rows_[row]->cached));
    }
    return all;
  }

  void end_batch() {
    sequences_ = with_own_caches();
    batch_ = nullptr;
  }

  typename detail::BatchedStep<T, D>::Forward forward_;
  bool takes_batches_;
  Index context_, vocab_ = 0;
  Sampling options_;
  std::vector<Sequence> sequences_;
  std::vector<Sequence*> rows_;  // Those of the batch, or of the latest step
  std::unique_ptr<detail::BatchedStep<T, D>> batch_;
};

template <LanguageModel Model, class Prompts = std::vector<Index>>
Generator(const Model&, Prompts, Sampling = {}, Rng = Rng{})
    -> Generator<typename detail::LogitsOf<Model>::value_type, typename Model::device_type>;

}  // namespace nn
}  // namespace gradus
