// Reading the corpus of a program that trains.

#include "common/embedded.hpp"
#include "common/settings/setup.hpp"
#include "common/sources/stored_model.hpp"

namespace gradus::apps {

std::optional<data::Tokenizer> Setup::choose_tokenizer(const data::Sources& sources) const {
  if (!tokenizer_name.empty()) {
    return data_paths.empty() ? InputFlags().tokenizer_for_text(tokenizer_name, embedded::default_corpus())
                              : input_flags.tokenizer(tokenizer_name, sources.texts);
  }
  if (sources.tokenizer) return named_tokenizer(*sources.tokenizer);
  if (sources.holds_text() || data_paths.empty()) return named_tokenizer("bytes");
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
  const data::Sources sources = input_flags.find(data_paths);
  const auto held_out = validation_paths.empty() ? std::nullopt : std::optional(input_flags.find(validation_paths));
  tokenizer = choose_tokenizer(sources);
  resolve_vocabulary();
  require(tokenizer || !data_paths.empty(), "flags", "the model has no tokenizer, so --data must name token files");
  const InputFlags::Reading reading = input_flags.read_corpus(sources, held_out, tokenizer);
  corpus = reading.corpus;

  // FineWeb's validation file alone has 100M tokens.
  const Index most = validation_tokens.value_or(held_out ? 0 : Index{1} << 20);
  const bool is_cut = most > 0 && most < corpus.validation.size();
  if (is_cut) corpus.validation = corpus.validation.slice(0, most);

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
  if (masks_documents) recipe.document_separator = document_separator(train, tokenizer);
  data_fingerprint = train.verify(vocab);
  data_fingerprint += "-" + validation.verify(vocab);

  note(fmt::format("Data:  {}: {} tokens to train on, and {} to validate, from {}{}", reading.training,
                   train.size(), validation.size(), is_cut ? "the start of " : "",
                   was_split ? "the end of the data" : reading.validation));
}

}  // namespace gradus::apps
