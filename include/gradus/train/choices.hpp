#pragma once

// Multiple choice, scored as llm.c scores HellaSwag: the model's answer is the ending with the least loss.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "gradus/data/corpus/records.hpp"
#include "gradus/data/tokenizer.hpp"
#include "gradus/nn/language_model.hpp"

namespace gradus::train {

struct Question {
  std::vector<Index> context;
  std::vector<std::vector<Index>> endings;
  Index label;
};

struct ChoiceScore {
  Index questions = 0;
  Index right_by_sum = 0, right_by_mean = 0;  ///< Of the ending's tokens' losses
  Index cut = 0;                              ///< Questions whose start did not fit the window

  double accuracy() const { return static_cast<double>(right_by_sum) / static_cast<double>(questions); }
  double accuracy_norm() const { return static_cast<double>(right_by_mean) / static_cast<double>(questions); }
};

/// From JSON Lines with "ctx", "endings" and "label". Each ending gets a space before it.
inline std::vector<Question> read_questions(const io::Path& file, const data::Tokenizer& tokenizer,
                                            const std::string& encoding = "UTF-8") {
  using namespace detail;
  std::vector<Question> questions;
  for_each_record(file, encoding, [&](const Json& record, const io::Path& place) {
    Question question{tokenizer.encode(text_of(field_of(record, "ctx", place), "ctx", place)), {}, -1};
    if (question.context.empty()) reject_file(place, "'ctx' must not be empty");
    const Json &endings = field_of(record, "endings", place), &label = field_of(record, "label", place);
    if (!endings.is_array() || endings.size() < 2 || endings.size() > 1000)
      reject_file(place, "'endings' must be a list of 2 to 1000 strings");
    for (const Json& ending : endings) {
      const Index number = std::ssize(question.endings);
      if (label == number || label == std::to_string(number))
        question.label = number;  // The hub's copy has strings.
      if (question.endings.emplace_back(tokenizer.encode_continuation(" " + text_of(ending, "endings", place)))
              .empty())
        reject_file(place, "ending {} has no tokens", number);
    }
    if (question.label < 0)
      reject_file(place, "'label' must be from 0 to {}; got {:.40}", endings.size() - 1, label.dump());
    questions.push_back(std::move(question));
  });
  if (questions.empty()) reject_file(file, "the file has no questions");
  return questions;
}

/// The window that holds every question whole.
inline Index longest_question(const std::vector<Question>& questions) {
  Index longest = 0;
  for (const auto& [context, endings, label] : questions) {
    for (const auto& ending : endings)
      longest = std::max<Index>(longest, std::ssize(context) + std::ssize(ending) - 1);
  }
  return longest;
}

/// `window` is the most tokens that the model sees; its context, if 0.
template <nn::LanguageModel Model>
ChoiceScore score_choices(const Model& model, const std::vector<Question>& questions, Index window = 0,
                          const std::function<void(const ChoiceScore&)>& on_progress = {}) {
  using Ids = detail::IdsOf<Model>;
  if (window == 0) window = model.context();
  const nn::Inference inference(model);
  ChoiceScore score;
  for (const auto& [context, endings, label] : questions) {
    Index longest = 0;
    for (const auto& ending : endings) longest = std::max<Index>(longest, std::ssize(ending));
    require(longest <= window, "evaluate", "question {} has an ending of {} tokens, and the window is {}",
            score.questions + 1, longest, window);
    const Index kept = std::min<Index>(std::ssize(context), window - longest + 1);
    score.cut += kept < std::ssize(context) ? 1 : 0;

    // The endings share the context's keys and values, but for its last token, which predicts their first.
    const std::span<const Index> shared(context.end() - kept, context.end() - 1);
    detail::CacheOf<Model> after_context;
    if (!shared.empty()) detail::last_logits(model, Ids::from({1, kept - 1}, shared), after_context);
    std::vector<double> sums, means;
    for (const auto& ending : endings) {
      std::vector<Index> ids{context.back()};
      ids.insert(ids.end(), ending.begin(), ending.end() - 1);
      const Shape shape{1, std::ssize(ending)};
      auto cache = after_context;
      const auto logits = detail::continued_logits(model, Ids::from(shape, ids), cache);
      const double nats = cross_entropy(logits, Ids::from(shape, ending), {.reduce = Reduce::kSum}).item();
      require(detail::is_finite(nats), "evaluate", "the loss is {}; the weights may be damaged", nats);
      sums.push_back(nats);
      means.push_back(nats / static_cast<double>(ending.size()));
    }
    score.right_by_sum += std::ranges::min_element(sums) - sums.begin() == label ? 1 : 0;
    score.right_by_mean += std::ranges::min_element(means) - means.begin() == label ? 1 : 0;
    ++score.questions;
    if (on_progress) on_progress(score);
  }
  return score;
}

}  // namespace gradus::train
