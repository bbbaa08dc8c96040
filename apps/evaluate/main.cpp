// Scores a model on text.

#include "gradus/train/evaluate.hpp"

#include "common/cli/dispatch.hpp"
#include "common/sources/inputs.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/model_folder.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, tokenizer;
  apps::InputFlags reading;
  std::vector<std::string> data;
  train::EvaluateOptions options;
  bool masks_documents = false;
};

template <Floating T, Device D>
void evaluate(const Request& request, const data::Sources& sources, const io::Path& folder) {
  auto model = io::load_model<T, D>(folder);
  require(request.options.context <= model.config().context, "flags",
          "--context must be at most the model's {}; got {}", model.config().context, request.options.context);

  const auto tokenizer = apps::tokenizer_for(folder, request.tokenizer);
  const data::TokenStream tokens = request.reading.read_tokens(sources, tokenizer);
  tokens.verify(model.config().vocab);
  if (request.masks_documents) model.set_document_separator(apps::document_separator(tokens, tokenizer));

  train::EvaluateOptions options = request.options;
  apps::Progress progress("token", 0, tokens.size() - 1);
  options.on_progress = [&](const train::Score& so_far) {
    progress.update(so_far.tokens, fmt::format("loss {:.4f}", so_far.loss()));
  };
  const train::Score score = train::evaluate(model, tokens, options);
  apps::Progress::clear();
  if (!std::isfinite(score.loss()))
    throw apps::Failure(
        fmt::format("the loss is {}; the weights in {} may be damaged", score.loss(), folder.string()));

  const double bits = tokenizer ? score.bits_per_byte(train::scored_bytes(tokens, *tokenizer)) : NAN;
  if (request.common.json) {
    apps::print_json({{"loss", score.loss()},
                      {"perplexity", score.perplexity()},
                      {"bits_per_byte", bits},
                      {"tokens", score.tokens},
                      {"device", D::kName},
                      {"dtype", type_name<T>()}});
    return;
  }
  apps::print(fmt::format("loss           {:.4f}\nperplexity     {:.3f}\n", score.loss(), score.perplexity()));
  if (tokenizer) apps::print(fmt::format("bits per byte  {:.4f}\n", bits));
  apps::print(fmt::format("tokens         {}\n", score.tokens));
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("evaluate", [&] {
    Request request;
    apps::Flags flags("evaluate", "Score a model on text, in nats a token.",
                      "  evaluate runs/run-1 --data book.txt");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Data");
    flags.add("data", &request.data, "Text, JSON Lines, Parquet or token files, or folders");
    flags.add("context", &request.options.context, "Tokens in a window; by default the model's context");
    flags.add("batch", &request.options.batch, "Windows in one pass; by default 4,096 tokens' worth");
    flags.add("mask-documents", &request.masks_documents,
              "Stop attention at each end of text, as train_gpt's flag does");
    flags.add("tokenizer", &request.tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
    request.reading.declare(flags);
    flags.parse(argc, argv);
    const auto sources = request.reading.find(request.data);
    require(request.model.empty() || !request.data.empty(), "flags",
            "name the text or token files to score with --data");
    const io::Path folder = apps::model_folder(request.model);
    request.common.dtype = apps::dtype_for(folder, request.common.dtype);
    apps::dispatch(request.common, [&]<Floating T, Device D>() { evaluate<T, D>(request, sources, folder); });
  });
}
