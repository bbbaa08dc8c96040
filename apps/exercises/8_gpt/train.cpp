// Trains the student's GPT with the student's tokenizer and optimisers, and samples from it.

#include "exercises/8_gpt/weights.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/windows.hpp"
#include "gradus/core/stopwatch.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::course {

namespace {

/// The loss of a model that knows how common each token is in `known`, and nothing of the context.
double unigram_loss(const Tokens& known, const Ids& text, Index vocab) {
  std::vector<double> counts(static_cast<std::size_t>(vocab), 1);
  for (const Index id : known) ++counts[static_cast<std::size_t>(id)];
  double total = 0;
  for (const Index id : text.to_vector())
    total -= std::log(counts[static_cast<std::size_t>(id)] / static_cast<double>(std::ssize(known) + vocab));
  return total / static_cast<double>(text.numel());
}

}  // namespace

void train_and_sample(const std::string& text) {
  constexpr Index kMerges = 128, kVocab = 256 + kMerges, kSteps = 500, kBatch = 16, kTime = 48;
  constexpr std::size_t kPiece = 500;
  std::string excerpts;
  for (std::size_t i = 0; i < 20; ++i) excerpts += text.substr(i * text.size() / 20, kPiece);
  const Merges merges = learn_merges(excerpts, kMerges);
  Tokens tokens;
  for (std::size_t at = 0; at < text.size(); at += kPiece) {  // In pieces, since a first encoder may be quadratic
    const Tokens piece = encode(text.substr(at, kPiece), merges);
    tokens.insert(tokens.end(), piece.begin(), piece.end());
  }
  fmt::print("\nYour BPE made {} tokens of {} bytes. Your GPT now trains on them.\n", tokens.size(), text.size());

  const SplitText split(tokens);
  Rng rng{8};
  CopiedModel gpt(
      nn::Gpt<float>({.vocab = kVocab, .context = kTime, .layers = 2, .dim = 64, .ffn = "swiglu"}, rng));
  const detail::Stopwatch clock;
  for (Index done = 0; done < kSteps; ++done) {
    const double lr = 0.02 * std::min(static_cast<double>(done + 1) / 20, 1 - static_cast<double>(done) / kSteps);
    const float loss = train_step(gpt.model, gpt.weights, random_windows(split.train, kBatch, kTime, rng), lr);
    if (done % 100 == 0) fmt::print("step {:3}: loss {:.2f}\n", done, loss);
  }

  const NoGrad no_grad;
  const Ids unseen = random_windows(split.validation, 64, kTime, rng), targets = unseen.slice(1, 1, kTime + 1);
  const float loss = gradus::cross_entropy(forward(gpt.model, unseen.slice(1, 0, kTime)), targets).item();
  const double baseline = unigram_loss(split.train, targets, kVocab);
  fmt::print("After {:.0f} s the loss on unseen text is {:.2f}. Counting single tokens gives {:.2f}.\n",
             clock.seconds(), loss, baseline);
  for (Index row = 0; row < 3; ++row) {
    const Tokens written = generate(gpt.model, unseen[row].slice(0, 0, 4).to_vector(), kTime - 4, 0.7, rng);
    fmt::print("\n--- Sample {}\n{}\n", row + 1, data::valid_utf8(decode(written, merges)));
  }
  fmt::print("\n");
  expect(loss < baseline, "FAILED  your model does no better than counting single tokens");
}

}  // namespace gradus::course
