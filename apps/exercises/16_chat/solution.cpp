#include "exercises/16_chat/task.hpp"

namespace gradus::course {

ChatBatch encode_chats(const std::vector<Chat>& chats) {
  std::vector<Tokens> tokens(chats.size()), labels(chats.size());
  std::size_t longest = 0;
  for (std::size_t row = 0; row < chats.size(); ++row) {
    const auto append = [&](Index token, bool counts) {
      tokens[row].push_back(token);
      labels[row].push_back(counts ? token : kIgnored);
    };
    for (const auto& [role, text] : chats[row]) {
      append(role, false);
      for (const unsigned char byte : text) append(byte, role == kAssistant);
      append(kEndOfTurn, role == kAssistant);
    }
    longest = std::max(longest, tokens[row].size());
  }
  Tokens inputs, targets;
  for (std::size_t row = 0; row < chats.size(); ++row) {
    for (std::size_t next = 1; next < longest; ++next) {
      inputs.push_back(next < tokens[row].size() ? tokens[row][next - 1] : 0);
      targets.push_back(next < tokens[row].size() ? labels[row][next] : kIgnored);
    }
  }
  const Shape shape{std::ssize(chats), static_cast<Index>(longest) - 1};
  return {Ids::from(shape, inputs), Ids::from(shape, targets)};
}

Floats answer_log_probabilities(const Floats& logits, const Ids& targets) {
  const auto counts = targets != kIgnored;
  const auto picked = gather(log_softmax(logits), -1, where(counts, targets, 0).unsqueeze(-1)).squeeze(-1);
  return sum(where(counts, picked, 0), 1);
}

Floats masked_loss(const Floats& logits, const Ids& targets) {
  return -sum(answer_log_probabilities(logits, targets)) / sum(cast<float>(targets != kIgnored));
}

Floats dpo_loss(const Preference& model, const Preference& reference, double beta) {
  const auto margin = (model.chosen - model.rejected) - (reference.chosen - reference.rejected);
  return mean(softplus(-beta * margin));
}

}  // namespace gradus::course
