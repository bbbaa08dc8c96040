// Continues a prompt, one token at a time.

#include "common/cli/dispatch.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/model_folder.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, tokenizer, prompt = "\n";
  Index tokens = 300;
  nn::Sampling sampling{.temperature = 0.8};
  bool stops = true, adds_special_tokens = true;
};

template <Floating T, Device D>
void generate(const Request& request, const io::Path& folder) {
  const auto tokenizer = apps::tokenizer_for(folder, request.tokenizer);
  if (!tokenizer) detail::reject_file(folder, "the model has no tokenizer.json; name one with --tokenizer");
  const std::vector<Index> prompt =
      (request.adds_special_tokens ? tokenizer->with_special_tokens() : *tokenizer).encode(request.prompt);
  require(!prompt.empty(), "flags", "--prompt must not be empty; leave it out to start after a line break");

  apps::note_generation_settings(folder);
  const std::optional<Index> step = apps::unfinished_step(folder);
  const auto model = io::load_model<T, D>(folder);
  if (std::ssize(prompt) > model.config().context) {
    apps::note(fmt::format("The prompt has {} tokens, and the model sees only the last {}", prompt.size(),
                           model.config().context));
  }
  nn::Sampling sampling = request.sampling;
  sampling.vocab = tokenizer->size();
  nn::Generator<T, D> generator(model, prompt, sampling, Rng{static_cast<std::uint64_t>(request.common.seed)});

  const std::vector<Index> stops = request.stops ? apps::stop_ids(folder, *tokenizer) : std::vector<Index>{};
  const bool streams = !request.common.json;
  if (streams) apps::print(data::valid_utf8(request.prompt));
  const apps::Stopwatch clock;
  data::Utf8Stream stream;
  std::vector<Index> ids;
  std::string text;
  while (std::ssize(ids) < request.tokens) {
    const Index id = generator.next();
    if (std::ranges::count(stops, id) > 0) break;
    ids.push_back(id);
    const std::string piece = stream.push(tokenizer->token_bytes(id));
    text += piece;
    if (streams) apps::print(piece);
  }
  const double rate = static_cast<double>(ids.size()) / clock.seconds();

  if (streams) {
    apps::print(stream.finish() + "\n");
    apps::note(fmt::format("{} tokens at {} tokens/s", ids.size(), apps::count_text(rate)));
  } else {
    apps::print_json({{"text", text + stream.finish()},
                      {"ids", ids},
                      {"unseen_prompt_tokens", std::max<Index>(std::ssize(prompt) - model.config().context, 0)},
                      {"step", step ? apps::Json(*step) : apps::Json()},
                      {"tokens_per_s", rate},
                      {"device", D::kName},
                      {"dtype", type_name<T>()}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("generate", [&] {
    Request request;
    apps::Flags flags("generate", "Continue a prompt with a trained model.",
                      R"(  generate runs/run-1 --prompt "ROMEO:" --tokens 200 --top-k 20
  generate openai-community/gpt2 --prompt "The gradient is")");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Text");
    flags.add("prompt", &request.prompt, "The text to continue");
    flags.add("tokens", &request.tokens, "The most tokens to add");
    flags.add("temperature", &request.sampling.temperature, "0 always takes the likeliest token");
    flags.add("top-k", &request.sampling.top_k, "Draw only from the k likeliest tokens");
    flags.add("top-p", &request.sampling.top_p, "Draw only from the likeliest that add up to p").range(1e-9, 1);
    flags.add("stop", &request.stops, "Stop at the model's eos_token_id and at the end-of-text token [true]");
    flags.add("special-tokens", &request.adds_special_tokens, apps::kSpecialTokensHelp);
    flags.add("tokenizer", &request.tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
    flags.parse(argc, argv);
    if (request.sampling.temperature == 0) flags.note_unused({"top-k", "top-p", "seed"}, "at --temperature 0");
    const io::Path folder = apps::model_folder(request.model);
    apps::follow_special_tokens_of(folder, flags);
    request.common.dtype = apps::dtype_for(folder, request.common.dtype);
    apps::dispatch(request.common, [&]<Floating T, Device D>() { generate<T, D>(request, folder); });
  });
}
