// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/3_bpe.md how.

#include "exercises/3_bpe/task.hpp"

namespace gradus::course {

Tokens bytes_of(const std::string& text) { not_written(); }

Tokens merge(const Tokens& tokens, Pair pair, Index id) { not_written(); }

Merges learn_merges(const std::string& text, Index count) { not_written(); }

Tokens encode(const std::string& text, const Merges& merges) { not_written(); }

std::string decode(const Tokens& tokens, const Merges& merges) { not_written(); }

}  // namespace gradus::course
