// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/16_chat.md how.

#include "exercises/16_chat/task.hpp"

namespace gradus::course {

ChatBatch encode_chats(const std::vector<Chat>& chats) { not_written(); }

Floats answer_log_probabilities(const Floats& logits, const Ids& targets) { not_written(); }

Floats masked_loss(const Floats& logits, const Ids& targets) { not_written(); }

Floats dpo_loss(const Preference& model, const Preference& reference, double beta) { not_written(); }

}  // namespace gradus::course
