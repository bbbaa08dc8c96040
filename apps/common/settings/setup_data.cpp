// Reading the corpus of a program that trains.

#include "common/settings/setup.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/data/corpus.hpp"

namespace gradus::apps {

std::optional<ChosenTokenizer> Setup::choose_tokenizer(const data::Sources& sources) const {
  const bool is_split = validation_paths.empty() && sources.validation_files().empty();
  if (!tokenizer_name.empty())
    return input_flags.tokenizer(tokenizer_name, sources, is_split ? std::nullopt : std::optional(0.0));
  if (sources.tokenizer) return {{named_tokenizer(*sources.tokenizer)}};
  if (sources.holds_text() || data_paths.empty()) return {{named_tokenizer("bytes")}};
  return std::nullopt;
}

void Setup::resolve_vocabulary() {
  if (!tokenizer) {
    require(vocab > 0, "flags",
            "{} comes without a tokenizer; name it with --tokenizer, or give the number of ids "
            "with --vocab (50257 for GPT-2's)",
            data_paths.empty() ? "the model" : data_paths.front());
  } else {
    require(vocab == 0 || vocab >= tokenizer->size(), "flags",
            "--vocab must be at least the tokenizer's {} ids; got {}", tokenizer->size(), vocab);
    if (vocab == 0) vocab = tokenizer->size();
  }
  model_flags.config.vocab = vocab;
}

void Setup::read_data() {
  const auto held_out = validation_paths.empty() ? std::nullopt : std::optional(input_flags.find(validation_paths));
  const data::Sources sources = input_flags.find_for_training(data_paths, held_out);
  require(data_paths.empty() || !sources.files_to_score().empty(), "flags",
          "--val holds out all of --data, so there is nothing to train on");
  const std::optional<ChosenTokenizer> chosen = choose_tokenizer(sources);
  if (chosen) tokenizer = chosen->tokenizer;
  resolve_vocabulary();
  require(tokenizer || !data_paths.empty(), "flags", "the model has no tokenizer, so --data must name token files");
  tokenizer = input_flags.for_reading(tokenizer, sources);
  if (input_flags.holds_examples(sources)) {
    read_examples(sources, held_out);
  } else {
    read_text(sources, held_out, chosen);
  }
  // Token files were given their start tokens, or not, when they were made.
  const bool are_tokens =
      !sources.holds_text() && !data_paths.empty() && tokenizer && !tokenizer->start_tokens().empty();
  has_start_tokens_ = are_tokens ? has_start_tokens(corpus.train, *tokenizer) : input_flags.adds_special_tokens;
  const Flag& flag = flags_.find("special-tokens");
  require(!flag.is_given || !flag.origin.empty() || has_start_tokens_ == input_flags.adds_special_tokens, "flags",
          "--special-tokens cannot change token files, and {} was made with the other setting; give it to prepare",
          corpus.train.name());
}

void Setup::take_data_of(const Setup& other) {
  tokenizer = other.tokenizer;
  corpus = other.corpus;
  data_fingerprint = other.data_fingerprint;
  model_flags.config.vocab = vocab = other.vocab;
  has_start_tokens_ = other.has_start_tokens_;
  recipe.document_separator = other.recipe.document_separator;
  require(corpus.train.size() > model().context, "flags", "{} has too few tokens for --context {}",
          corpus.train.name(), model().context);
}

void Setup::read_examples(const data::Sources& sources, const std::optional<data::Sources>& held_out) {
  flags_.note_unused({"mask-documents"}, "on prompts and completions, which are always kept apart");
  note_test_split(sources);
  if (!data_paths.empty()) detail::require_training_files(sources);
  data::Examples train = input_flags.read_examples(sources.training_files(), tokenizer), validation;
  const bool is_split = !held_out && sources.validation_files().empty();
  if (is_split) {
    const Index count = std::ssize(train.list), kept = count - apps::validation_examples(train);
    validation = train.slice(kept, count);
    train = train.slice(0, kept);
  } else {
    validation = input_flags.read_examples((held_out ? *held_out : sources).files_to_score(), tokenizer);
  }
  if (validation_tokens.value_or(0) > 0) validation = validation.starting_before(*validation_tokens);

  for (const data::Examples* part : {&train, &validation}) {
    detail::Checksum bounds;
    bounds.add({reinterpret_cast<const char*>(part->list.data()), std::span(part->list).size_bytes()});
    if (!part->unscored.empty())
      bounds.add({reinterpret_cast<const char*>(part->unscored.data()), std::span(part->unscored).size_bytes()});
    data_fingerprint += part->tokens.verify(vocab) + "-" + bounds.to_string() + "-";
  }
  note(fmt::format("Data:  {}: {} examples of {} tokens in all to train on, and {} to validate, from {}{}",
                   train.tokens.name(), train.list.size(), train.tokens.size(), validation.list.size(),
                   is_split ? "the end of the data" : validation.tokens.name(),
                   tokenizer->chat_template() == nullptr ? "" : "; in the chat template"));
  corpus = {train.tokens, validation.tokens};
  training_examples = std::move(train);
  validation_examples = std::move(validation);
}

void Setup::read_text(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                      const std::optional<ChosenTokenizer>& chosen) {
  const InputFlags::Reading reading = input_flags.read_corpus(sources, held_out, tokenizer);
  corpus = reading.corpus;
  if (chosen) chosen->require_unlearned(corpus.validation);

  // FineWeb's validation file alone has 100M tokens.
  const Index most = validation_tokens.value_or(held_out ? 0 : Index{1} << 20);
  const bool is_cut = most > 0 && most < corpus.validation.size();
  if (is_cut) {
    corpus.validation = corpus.validation.slice(0, most);
    validation_tokens = most;  // So that `evaluate` finds it in config.toml
  }

  const data::TokenStream &train = corpus.train, &validation = corpus.validation;
  const bool was_split = !held_out && sources.validation_files().empty();
  const Index context = model().context;
  if (was_split) {
    require(train.size() > context && validation.size() >= 2, "flags",
            "{} has {} tokens, but --context {} needs at least {} to train on and 2 more, of the last tenth, to "
            "validate; add text or lower --context",
            train.name(), train.size() + validation.size(), context, context + 1);
  }
  require(train.size() > context, "flags",
          "{} has {} tokens, but --context {} needs at least {}; add text or lower --context", train.name(),
          train.size(), context, context + 1);
  require(validation.size() >= 2, "flags", "{} has {} tokens, but validation needs at least 2", validation.name(),
          validation.size());
  if (masks_documents) recipe.document_separator = document_separator(train, tokenizer, sources);
  data_fingerprint = train.verify(vocab);
  data_fingerprint += "-" + validation.verify(vocab);

  note(fmt::format("Data:  {}: {} tokens to train on, and {} to validate, from {}{}", reading.training,
                   train.size(), validation.size(), is_cut ? "the start of " : "",
                   was_split ? "the end of the data" : reading.validation));
}

}  // namespace gradus::apps
