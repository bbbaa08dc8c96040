#pragma once

// Exercise 16: tuning on conversations, and then on preferences. A byte is a token, and three more mark the turns.

#include "exercises/8_gpt/task.hpp"

namespace gradus::course {

inline constexpr Index kUser = 256, kAssistant = 257, kEndOfTurn = 258, kIgnored = -100;

struct Turn {
  Index role;  ///< kUser or kAssistant
  std::string text;
};

using Chat = std::vector<Turn>;

/// Both are [chats, time], for the longest chat's tokens less one.
struct ChatBatch {
  Ids inputs, targets;
};

/// A turn is its role, its bytes and kEndOfTurn. A target is the next token if that is one of the assistant's bytes
/// or ends the assistant's turn, and otherwise kIgnored. A shorter chat's inputs end in zeros.
ChatBatch encode_chats(const std::vector<Chat>& chats);

/// Σ ln p(target) over the targets that count, for each chat: [chats]. The logits are [chats, time, vocab].
Floats answer_log_probabilities(const Floats& logits, const Ids& targets);

/// The mean of −ln p(target) over all targets that count.
Floats masked_loss(const Floats& logits, const Ids& targets);

/// Log-probabilities of the preferred and of the rejected answers, each [pairs].
struct Preference {
  Floats chosen, rejected;
};

/// The mean of −ln sigmoid(β·margin). The margin is chosen − rejected under `model`, less that under `reference`.
Floats dpo_loss(const Preference& model, const Preference& reference, double beta);

}  // namespace gradus::course
