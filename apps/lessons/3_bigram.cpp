// Lesson 3: tokens and a bigram model. See docs/lessons/3_bigram.md.

#include <map>

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

const std::string kText =
    "the rain in the north ran into the river and the river ran into the sea. the sea rose in the heat and "
    "drifted north as rain. then the rain ran into the river and the river ran into the sea. ";

/// A text as numbers, and the piece of text that each number stands for.
struct Tokens {
  std::vector<Index> ids;
  std::vector<std::string> pieces;

  std::string decode(const std::vector<Index>& some) const {
    std::string text;
    for (const Index id : some) text += pieces[static_cast<std::size_t>(id)];
    return text;
  }
};

Tokens letters_of(const std::string& text) {
  Tokens tokens;
  for (const char letter : text) {
    const auto known = std::ranges::find(tokens.pieces, std::string(1, letter));
    tokens.ids.push_back(known - tokens.pieces.begin());
    if (known == tokens.pieces.end()) tokens.pieces.emplace_back(1, letter);
  }
  return tokens;
}

/// One round of byte-pair encoding: the commonest pair of neighbours becomes a new token.
Tokens merged(const Tokens& old) {
  std::map<std::pair<Index, Index>, int> counts;
  for (std::size_t i = 0; i + 1 < old.ids.size(); ++i) ++counts[{old.ids[i], old.ids[i + 1]}];
  const auto [first, second] =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;

  Tokens tokens{{}, old.pieces};
  tokens.pieces.push_back(old.decode({first, second}));
  for (const Index id : old.ids) {
    const bool ends_pair = id == second && !tokens.ids.empty() && tokens.ids.back() == first;
    if (ends_pair) {
      tokens.ids.back() = std::ssize(old.pieces);
    } else {
      tokens.ids.push_back(id);
    }
  }
  return tokens;
}

void teach(Lesson& lesson) {
  const Tokens letters = letters_of(kText);
  Tokens longer = letters;
  for (int round = 0; round < 8; ++round) {
    longer = merged(longer);
    fmt::print("With '{}', the text has {} tokens\n", longer.pieces.back(), longer.ids.size());
  }
  lesson.claim("merging shortens the text, and loses none of it",
               longer.ids.size() < letters.ids.size() && longer.decode(longer.ids) == kText);

  // A language model predicts each token from those before it. A bigram model looks only at the last one.
  const Index vocab = std::ssize(letters.pieces), count = std::ssize(letters.ids);
  const auto all = Ids::from({count}, letters.ids);
  const auto inputs = all.slice(0, 0, count - 1), targets = all.slice(0, 1, count);

  // The best such model just counts: p(next | last) = count(last, next) / count(last).
  const auto counts = zeros({vocab, vocab});
  for (Index i = 0; i + 1 < count; ++i) counts[inputs.at({i})][targets.at({i})] += 1;
  const auto counted = counts / sum(counts, 1, true);
  const float best_loss = cross_entropy(embedding<float>(inputs, log(counted)), targets).item();

  // A model with weights gets there by gradient descent. Row `last` of the table holds the next token's logits.
  const auto table = zeros({vocab, vocab}).requires_grad();
  optim::AdamW<float> optimizer({table}, {.lr = 0.2, .weight_decay = 0});
  std::vector<float> losses;
  for (int step = 0; step < 300; ++step) {
    const auto loss = cross_entropy(embedding<float>(inputs, table), targets);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    losses.push_back(loss.item());
  }
  fmt::print("The loss fell from {:.4f} to {:.4f}; counting gives {:.4f}\n", losses[0], losses.back(), best_loss);
  lesson.claim("a model that knows nothing has a loss of ln(vocab)", std::abs(losses[0] - std::log(vocab)) < 1e-4);
  lesson.claim("descent comes within 0.01 of counting, and never beats it",
               losses.back() < best_loss + 0.01 && std::ranges::min(losses) > best_loss);

  auto by_counting = grid("By counting", counted), by_descent = grid("By descent", softmax(table));
  by_counting.row_labels = by_counting.column_labels = letters.pieces;
  by_descent.row_labels = by_descent.column_labels = letters.pieces;
  lesson.draw(
      figure::heatmaps("The chance that a row's letter is followed by a column's", {by_counting, by_descent}));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
