// Scores a model on text, on completions, on multiple choice, or on the answers that it writes.

#include "common/cli/dispatch.hpp"
#include "common/sources/inputs.hpp"
#include "common/sources/stored_model.hpp"
#include "evaluate/answers.hpp"
#include "evaluate/run_settings.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/train/choices.hpp"
#include "gradus/train/completions.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, tokenizer, choices, answers;
  apps::InputFlags reading;
  std::vector<std::string> data;
  train::EvaluateOptions options;
  bool masks_documents = false, truncates = false;
  Index validation_tokens = 0;

  data::Sources sources;
  io::Path folder;
  std::optional<Index> step;
  Index model_context = 0;
  bool has_own_window = false;  // From --context

  /// Each question or example is scored apart, so any window that holds it gives the same loss.
  Index window_for(Index longest, const char* what) const {
    const Index most = has_own_window || truncates ? options.context : model_context;
    require(longest <= most || truncates, "flags",
            "the longest {} needs a context of {}, and {} {}. To cut the long ones, pass --truncate", what, longest,
            has_own_window ? "--context is" : "the model has", most);
    return std::min(longest, most);
  }
};

void print_result(const Request& request, apps::Json result, const std::string& table) {
  result.update({{"context", request.options.context},
                 {"step", request.step ? apps::Json(*request.step) : apps::Json()},
                 {"device", request.common.device},
                 {"dtype", request.common.dtype}});
  if (request.common.json) return apps::print_json(result);
  apps::print(table + fmt::format("window         {}\n", request.options.context));
}

template <Floating T, Device D>
void score_choices(Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  if (!tokenizer) detail::reject_file(request.folder, "the model has no tokenizer.json; name one with --tokenizer");
  const auto questions = train::read_questions(request.choices, *tokenizer, request.reading.encoding());
  request.options.context = request.window_for(train::longest_question(questions), "question");
  apps::Progress progress("question", 0, std::ssize(questions));
  const train::ChoiceScore score = train::score_choices(
      io::load_model<T, D>(request.folder), questions, request.options.context,
      [&](const train::ChoiceScore& so_far) {
        progress.update(so_far.questions, fmt::format("accuracy_norm {:.4f}", so_far.accuracy_norm()));
      });
  apps::Progress::clear();
  if (score.cut > 0) apps::note(fmt::format("{} of the questions lost their start, to fit the window", score.cut));
  print_result(request,
               {{"accuracy", score.accuracy()},
                {"accuracy_norm", score.accuracy_norm()},
                {"questions", score.questions},
                {"truncated_examples", score.cut}},
               fmt::format("accuracy       {:.4f}\naccuracy_norm  {:.4f}\nquestions      {}\n", score.accuracy(),
                           score.accuracy_norm(), score.questions));
}

template <Floating T, Device D>
void score_answers(Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  if (!tokenizer) detail::reject_file(request.folder, "the model has no tokenizer.json; name one with --tokenizer");
  auto questions = apps::read_open_questions(request.sources.files_to_score(), *tokenizer,
                                             request.reading.example_options(tokenizer));
  Index longest = 0;
  for (const auto& question : questions)
    longest = std::max<Index>(
        longest, std::ssize(question.prompt) + std::ssize(tokenizer->encode_continuation(question.expected)));
  request.options.context = request.model_context;
  request.window_for(longest, "question");
  apps::write_answers(io::load_model<T, D>(request.folder), *tokenizer, apps::stop_ids(request.folder, *tokenizer),
                      request.options.batch > 0 ? request.options.batch : 16, questions);
  std::vector<std::string> written;
  for (const auto& question : questions) written.push_back(question.written);
  const double accuracy = static_cast<double>(std::ranges::count_if(questions, &apps::OpenQuestion::is_right)) /
                          static_cast<double>(questions.size());
  print_result(request, {{"accuracy", accuracy}, {"questions", questions.size()}, {"answers", written}},
               fmt::format("accuracy       {:.4f}\nquestions      {}\n", accuracy, questions.size()));
}

/// `bytes` is 0 if it is not known.
void print_score(const Request& request, const train::Score& score, Index bytes, Index cut = 0,
                 Index left_out = 0) {
  apps::Progress::clear();
  if (!std::isfinite(score.loss()))
    throw apps::Failure(
        fmt::format("the loss is {}; the weights in {} may be damaged", score.loss(), request.folder.string()));
  const double bits = bytes > 0 ? score.bits_per_byte(bytes) : NAN;
  print_result(
      request,
      {{"loss", score.loss()},
       {"perplexity", score.perplexity()},
       {"bits_per_byte", bits},
       {"tokens", score.tokens},
       {"truncated_examples", cut},
       {"dropped_examples", left_out}},
      fmt::format("loss           {:.4f}\nperplexity     {:.3f}\n{}tokens         {}\n", score.loss(),
                  score.perplexity(), bytes > 0 ? fmt::format("bits per byte  {:.4f}\n", bits) : "", score.tokens));
}

train::EvaluateOptions with_progress(train::EvaluateOptions options, Index tokens) {
  options.on_progress = [bar = std::make_shared<apps::Progress>("token", 0, tokens)](const train::Score& so_far) {
    bar->update(so_far.tokens, fmt::format("loss {:.4f}", so_far.loss()));
  };
  return options;
}

template <Floating T, Device D>
void score_completions(Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  data::Examples examples = request.reading.read_examples(request.sources.files_to_score(), tokenizer);
  if (request.validation_tokens > 0) examples = examples.starting_before(request.validation_tokens);
  Index targets = -std::ssize(examples.unscored);
  for (const auto& example : examples.list) targets += example.size - example.prompt;
  request.options.context = request.window_for(examples.longest_input(), "example");
  const data::PackedExamples packed(examples, request.options.context, Rng{}, data::TooLong::kTruncate);
  if (packed.cut + packed.left_out > 0)
    apps::note(
        fmt::format("--truncate cuts the end off {} examples, and leaves out {}", packed.cut, packed.left_out));
  const auto model = io::load_model<T, D>(request.folder);
  examples.tokens.verify(model.config().vocab);
  print_score(request, train::evaluate(model, packed, with_progress(request.options, targets)), 0, packed.cut,
              packed.left_out);
}

template <Floating T, Device D>
void score_text(const Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  const auto model = io::load_model<T, D>(request.folder);
  data::TokenStream tokens = request.reading.read_tokens(request.sources, tokenizer);
  if (request.validation_tokens > 0 && request.validation_tokens < tokens.size()) {
    tokens = tokens.slice(0, request.validation_tokens);
    apps::note(fmt::format("Scoring the first {} tokens; --val-tokens 0 scores all", tokens.size()));
  }
  tokens.verify(model.config().vocab);
  if (!request.masks_documents) {
    model.set_document_separator(std::nullopt);
  } else if (!model.document_separator() || (tokenizer && request.sources.holds_text())) {
    model.set_document_separator(apps::document_separator(tokens, tokenizer, request.sources));
  }
  print_score(request, train::evaluate(model, tokens, with_progress(request.options, tokens.size() - 1)),
              tokenizer ? train::scored_bytes(tokens, *tokenizer) : 0);
}

/// Whatever no flag says is as the model was trained.
void follow_model(Request& request, apps::Flags& flags) {
  request.folder = apps::model_folder(request.model);
  request.step = apps::unfinished_step(request.folder);
  const apps::ModelUsage usage = apps::ModelUsage::of(request.folder);
  if (request.common.dtype == "auto")
    request.common.dtype = usage.dtype.empty() ? apps::dtype_for(request.folder, "auto") : usage.dtype;
  apps::follow_special_tokens_of(request.folder, flags);
  request.reading.is_model_raw = usage.is_raw && !flags.given("raw");
  apps::follow_run(request.folder, request.data, request.reading, flags);
  if (detail::stored_separator(request.folder)) flags.apply({{"mask-documents", {"true"}}}, "the model");

  const Index context = request.model_context = io::load_config(request.folder).context;
  require(request.options.context <= context, "flags", "--context must be at most the model's {}; got {}", context,
          request.options.context);
  request.has_own_window = request.options.context > 0;
  if (!request.has_own_window) request.options.context = std::min(usage.window.value_or(context), context);
}

void evaluate(Request& request, apps::Flags& flags) {
  const std::array are_named{!request.data.empty(), !request.choices.empty(), !request.answers.empty()};
  require(request.model.empty() || std::ranges::count(are_named, true) == 1, "flags",
          "name the text or token files to score with --data, or else the questions with --choices or --answers");
  for (const std::string& path : request.data) {  // Before any download
    if (!std::filesystem::exists(path)) detail::reject_file(path, "there is no such file or folder");
  }
  follow_model(request, flags);
  request.sources = request.reading.find(request.answers.empty() ? request.data : std::vector{request.answers});
  require(request.answers.empty() || request.sources.holds_text(), "flags", "--answers must be JSON Lines or CSV");
  const auto tokenizer =
      request.reading.for_reading(apps::tokenizer_for(request.folder, request.tokenizer), request.sources);
  const bool holds_examples = request.choices.empty() && request.reading.holds_examples(request.sources);
  const auto is_typed = [&](const char* name) { return flags.given(name) && flags.find(name).origin.empty(); };
  if (holds_examples && is_typed("mask-documents"))
    apps::note("--mask-documents has no effect on completions, which are always kept apart");
  if (!holds_examples && request.choices.empty() && is_typed("truncate"))
    apps::note("--truncate has no effect on plain text");
  apps::dispatch(request.common, [&]<Floating T, Device D>() {
    if (!request.choices.empty()) return score_choices<T, D>(request, tokenizer);
    if (!request.answers.empty()) return score_answers<T, D>(request, tokenizer);
    if (holds_examples) return score_completions<T, D>(request, tokenizer);
    score_text<T, D>(request, tokenizer);
  });
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("evaluate", [&] {
    Request request;
    apps::Flags flags("evaluate", "Score a model on text, in nats a token, or on questions.",
                      "  evaluate runs/run-1 --data book.txt\n  evaluate runs/run-1 --choices hellaswag_val.jsonl");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Data");
    flags.add("data", &request.data, "Text, JSON Lines, CSV, Parquet or token files, or folders");
    flags.add("choices", &request.choices, "In place of --data: JSON Lines with ctx, endings and label");
    flags.add("answers", &request.answers,
              "In place of --data: prompts, and the completions that the model must write");
    flags.add("context", &request.options.context,
              "Tokens in a window; by default as in training, or the model's context");
    flags.add("batch", &request.options.batch,
              "Windows in one pass; by default 4,096 tokens' worth, or 16 answers");
    flags.add("mask-documents", &request.masks_documents,
              "Let each document see only itself; by default as in training");
    flags.add("truncate", &request.truncates, "Cut the examples and questions that are longer than the window");
    flags.add("val-tokens", &request.validation_tokens, "Score only the first N tokens; 0 for all");
    flags.add("tokenizer", &request.tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
    request.reading.declare(flags);
    flags.parse(argc, argv);
    if (!request.choices.empty()) {
      flags.note_unused({"batch", "mask-documents"}, "with --choices");
      for (const char* name :
           {"format", "text-field", "token-bits", "prompt-field", "completion-field", "val-tokens"})
        require(!flags.given(name), "flags", "--{} does not apply to --choices; leave it out", name);
    }
    for (const char* name : {"context", "text-field", "token-bits", "val-tokens"})
      require(request.answers.empty() || !flags.given(name), "flags",
              "--{} does not apply to --answers; leave it out", name);
    evaluate(request, flags);
  });
}
