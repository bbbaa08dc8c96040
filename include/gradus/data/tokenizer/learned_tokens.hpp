#pragma once

// A tokenizer that we learn, and its tokenizer.json.

#include <string>
#include <utility>
#include <vector>

#include "gradus/data/tokenizer/tokenizer_json.hpp"

namespace gradus::detail {

/// The 256 bytes, and then what each merge makes.
struct LearnedTokens {
  LearnedTokens() {
    for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  }

  std::vector<std::string> tokens;
  std::vector<std::pair<TokenId, TokenId>> merges;
};

/// With GPT-2's words, and one more id for the end of a text.
inline std::string tokenizer_json(const LearnedTokens& learned) {
  Json vocab, merges = Json::array();
  for (std::size_t id = 0; id < learned.tokens.size(); ++id) vocab[byte_level_encode(learned.tokens[id])] = id;
  vocab[std::string(kEndOfText)] = learned.tokens.size();
  for (const auto& [left, right] : learned.merges) {
    merges.push_back(byte_level_encode(learned.tokens[left]) + " " + byte_level_encode(learned.tokens[right]));
  }
  return fmt::format(
      R"({{"version":"1.0","added_tokens":[{{"id":{0},"content":"{1}","special":true,"normalized":false,)"
      R"("single_word":false,"lstrip":false,"rstrip":false}}],"pre_tokenizer":{2},"decoder":{2},)"
      R"("model":{{"type":"BPE","vocab":{3},"merges":{4}}}}})",
      learned.tokens.size(), kEndOfText,
      R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true,"use_regex":true})", vocab.dump(),
      merges.dump());
}

}  // namespace gradus::detail
