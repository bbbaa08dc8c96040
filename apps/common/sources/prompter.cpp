#include "common/sources/prompter.hpp"

#include "common/sources/jinja.hpp"
#include "common/sources/stored_model.hpp"

namespace gradus::apps {

namespace {

data::Tokenizer tokenizer_for_prompts(const io::Path& folder, PromptFlags& options, Flags& flags) {
  const auto tokenizer = tokenizer_for(folder, options.tokenizer);
  if (!tokenizer) detail::reject_file(folder, "the model has no tokenizer.json; name one with --tokenizer");
  follow_special_tokens_of(folder, flags);
  if (ModelUsage::of(folder).is_raw) flags.apply({{"raw", {"true"}}}, folder.string());
  return tokenizer->with_special_tokens(options.adds_special_tokens);
}

}  // namespace

std::optional<data::Chat> chat_of(const data::Tokenizer& tokenizer, Date date) {
  const data::ChatTemplate* const chat = tokenizer.chat_template();
  if (chat == nullptr) return std::nullopt;
  const std::time_t today = std::time(nullptr), first_of_2025 = 1'735'689'600;
  std::tm now{};
  date == Date::kToday ? localtime_r(&today, &now) : gmtime_r(&first_of_2025, &now);
  const auto jinja = std::make_shared<const Jinja>(chat->text, now);
  return data::Chat(tokenizer, [jinja, tokens = chat->tokens](const detail::Json& messages, bool opens_answer) {
    detail::Json variables = tokens;
    variables["messages"] = messages;
    variables["add_generation_prompt"] = opens_answer;
    return jinja->render(variables);
  });
}

void PromptFlags::declare(Flags& flags) {
  flags.add("system", &system, "The system's turn, for a chat model");
  flags.add("raw", &is_raw, kRawHelp);
  flags.add("special-tokens", &adds_special_tokens, kSpecialTokensHelp);
  flags.add("tokenizer", &tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
}

Prompter::Prompter(const io::Path& folder, PromptFlags& options, Flags& flags)
    : tokenizer(tokenizer_for_prompts(folder, options, flags)),
      chat_(options.is_raw ? std::nullopt : chat_of(tokenizer, Date::kToday)),
      system_(options.system) {
  require(chat_ || !system_, "flags", "--system needs a chat template, and {}",
          tokenizer.chat_template() == nullptr ? "this model has none" : "--raw is on");
  if (chat_ && flags.find("special-tokens").origin.empty())
    flags.note_unused({"special-tokens"}, "with a chat template, which writes its own");
}

std::vector<Index> Prompter::encode(const std::string& prompt) const {
  if (!chat_) return tokenizer.encode(prompt);
  if (!chat_->has_markers(prompt))
    return encode_conversation(detail::Json::array({data::Chat::message("user", prompt)}));
  require(!system_, "flags",
          "the prompt has the template's markers, so it is taken as it is; put --system into it");
  return chat_->encode(prompt);
}

std::vector<Index> Prompter::encode_conversation(const detail::Json& messages) const {
  if (!chat_) fail("flags", "a conversation needs a model with a chat template, and --raw off");
  detail::Json all = messages;
  if (system_) all.insert(all.begin(), data::Chat::message("system", *system_));
  for (const detail::Json& message : all) {
    const auto& text = message.at("content").get_ref<const std::string&>();
    require(detail::valid_utf8_length(text) == text.size(), "flags", "a turn of a chat must be UTF-8");
  }
  return chat_->encode(chat_->render(all, true));
}

Index Prompter::common_start() const {
  const std::vector<Index> one = encode("a"), other = encode("7");
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

}  // namespace gradus::apps
