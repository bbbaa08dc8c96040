// Scores a model on text, on completions, or on multiple choice.

#include "common/cli/dispatch.hpp"
#include "common/sources/inputs.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/train/choices.hpp"
#include "gradus/train/completions.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, tokenizer, choices;
  apps::InputFlags reading;
  std::vector<std::string> data;
  train::EvaluateOptions options;
  bool masks_documents = false;

  data::Sources sources;
  io::Path folder;
  std::optional<Index> step;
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
void score_choices(const Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  if (!tokenizer) detail::reject_file(request.folder, "the model has no tokenizer.json; name one with --tokenizer");
  const auto questions = train::read_questions(request.choices, *tokenizer, request.reading.encoding());
  apps::Progress progress("question", 0, std::ssize(questions));
  const train::ChoiceScore score = train::score_choices(
      io::load_model<T, D>(request.folder), questions, request.options.context,
      [&](const train::ChoiceScore& so_far) {
        progress.update(so_far.questions, fmt::format("accuracy_norm {:.4f}", so_far.accuracy_norm()));
      });
  apps::Progress::clear();
  if (score.cut > 0) apps::note(fmt::format("{} of the questions lost their start, to fit the window", score.cut));
  print_result(
      request,
      {{"accuracy", score.accuracy()}, {"accuracy_norm", score.accuracy_norm()}, {"questions", score.questions}},
      fmt::format("accuracy       {:.4f}\naccuracy_norm  {:.4f}\nquestions      {}\n", score.accuracy(),
                  score.accuracy_norm(), score.questions));
}

/// `bytes` is 0 if it is not known.
void print_score(const Request& request, const train::Score& score, Index bytes) {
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
       {"tokens", score.tokens}},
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
void score_completions(const Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  if (request.masks_documents)
    apps::note("--mask-documents has no effect on completions, which are always kept apart");
  const data::Examples examples = request.reading.read_examples(request.sources.files_to_score(), tokenizer);
  Index longest = 0, targets = 0;
  for (const auto& example : examples.list) {
    longest = std::max(longest, example.size);
    targets += example.size - example.prompt;
  }
  const data::PackedExamples packed(examples, std::min(request.options.context, longest));
  apps::note_long_examples(examples.tokens.name(), packed.context(), packed.cut, packed.left_out);
  print_score(
      request,
      train::evaluate(io::load_model<T, D>(request.folder), packed, with_progress(request.options, targets)), 0);
}

template <Floating T, Device D>
void score_text(const Request& request, const std::optional<data::Tokenizer>& tokenizer) {
  auto model = io::load_model<T, D>(request.folder);
  const data::TokenStream tokens = request.reading.read_tokens(request.sources, tokenizer);
  tokens.verify(model.config().vocab);
  if (request.masks_documents)
    model.set_document_separator(apps::document_separator(tokens, tokenizer, request.sources));
  print_score(request, train::evaluate(model, tokens, with_progress(request.options, tokens.size() - 1)),
              tokenizer ? train::scored_bytes(tokens, *tokenizer) : 0);
}

void evaluate(Request& request) {
  request.sources = request.reading.find(request.data);
  require(request.model.empty() || request.data.empty() != request.choices.empty(), "flags",
          "name the text or token files to score with --data, or else the questions with --choices");
  request.folder = apps::model_folder(request.model);
  request.step = apps::unfinished_step(request.folder);
  request.common.dtype = apps::dtype_for(request.folder, request.common.dtype);
  const Index context = io::load_config(request.folder).context;
  require(request.options.context <= context, "flags", "--context must be at most the model's {}; got {}", context,
          request.options.context);
  if (request.options.context == 0) request.options.context = context;
  const auto tokenizer =
      request.reading.with_special_tokens(apps::tokenizer_for(request.folder, request.tokenizer), request.sources);
  apps::dispatch(request.common, [&]<Floating T, Device D>() {
    if (!request.choices.empty()) return score_choices<T, D>(request, tokenizer);
    if (request.reading.holds_examples(request.sources)) return score_completions<T, D>(request, tokenizer);
    score_text<T, D>(request, tokenizer);
  });
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("evaluate", [&] {
    Request request;
    apps::Flags flags("evaluate", "Score a model on text, in nats a token, or on multiple choice.",
                      "  evaluate runs/run-1 --data book.txt\n  evaluate runs/run-1 --choices hellaswag_val.jsonl");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Data");
    flags.add("data", &request.data, "Text, JSON Lines, Parquet or token files, or folders");
    flags.add("choices", &request.choices, "In place of --data: JSON Lines with ctx, endings and label");
    flags.add("context", &request.options.context, "Tokens in a window; by default the model's context");
    flags.add("batch", &request.options.batch, "Windows in one pass; by default 4,096 tokens' worth");
    flags.add("mask-documents", &request.masks_documents,
              "Stop attention at each end of text, as train_gpt's flag does");
    flags.add("tokenizer", &request.tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
    request.reading.declare(flags);
    request.reading.declare_example_flags(flags);
    flags.parse(argc, argv);
    if (!request.choices.empty()) {
      flags.note_unused({"batch", "mask-documents", "text-field", "token-bits", "prompt-field", "completion-field"},
                        "with --choices");
    }
    evaluate(request);
  });
}
