// Continues a prompt, or holds a conversation.

#include <iostream>

#include "common/cli/dispatch.hpp"
#include "common/sources/prompter.hpp"
#include "common/sources/stored_model.hpp"
#include "generate/sampling_flags.hpp"
#include "gradus/io/model_folder.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  apps::PromptFlags prompting;
  std::string model;
  std::optional<std::string> prompt;
  nn::Sampling sampling{.temperature = 0.8, .most_tokens = 300};
  Index samples = 1;
  bool stops = true, chats = false;

  std::optional<Index> step;  // Of an unfinished run
  Rng rng() const { return Rng{static_cast<std::uint64_t>(common.seed)}; }
};

/// Runs the generator to its end, and prints each sample after `lead`: the first one as it comes. `result` is the
/// start of the JSON. Returns the first sample's text.
template <Floating T, Device D>
std::string complete(nn::Generator<T, D>& generator, const Request& request, const data::Tokenizer& tokenizer,
                     const std::string& lead, apps::Json result) {
  const auto ids_of = [&](Index sample) {
    std::vector<Index> ids = generator.tokens(sample);
    if (!ids.empty() && std::ranges::count(request.sampling.stop_ids, ids.back()) > 0) ids.pop_back();
    return ids;
  };
  const auto show = [&](const std::string& text) {
    if (!request.common.json) apps::print(text);
  };
  const auto open = [&](Index sample) {
    show((request.samples > 1 ? fmt::format("--- sample {}\n", sample + 1) : "") + lead);
  };

  open(0);
  const apps::Stopwatch clock;
  data::Utf8Stream stream;
  for (std::size_t shown = 0; request.sampling.most_tokens > 0 && !generator.finished();) {
    generator.step();
    for (const auto ids = ids_of(0); shown < ids.size(); ++shown)
      show(stream.push(tokenizer.token_bytes(ids[shown])));
  }
  const double seconds = clock.seconds();
  show(stream.finish() + "\n");

  std::size_t count = 0;
  for (Index sample = 0; sample < request.samples; ++sample) {
    const std::vector<Index> ids = ids_of(sample);
    std::string bytes;
    for (const Index id : ids) bytes += tokenizer.token_bytes(id);
    std::vector<double> log_probabilities = generator.log_probabilities(sample);
    const bool has_stopped = log_probabilities.size() > ids.size();
    log_probabilities.resize(ids.size());
    result["samples"].push_back({{"text", data::valid_utf8(bytes)},
                                 {"ids", ids},
                                 {"log_probabilities", log_probabilities},
                                 {"stopped", has_stopped}});
    count += ids.size();
    if (sample == 0) continue;
    open(sample);
    show(data::valid_utf8(bytes) + "\n");
  }
  const double rate = static_cast<double>(count) / seconds;
  result.update({{"text", result["samples"][0]["text"]},
                 {"ids", result["samples"][0]["ids"]},
                 {"step", request.step ? apps::Json(*request.step) : apps::Json()},
                 {"tokens_per_s", rate},
                 {"device", D::kName},
                 {"dtype", type_name<T>()}});
  request.common.json ? apps::print_json(result)
                      : apps::note(fmt::format("{} tokens at {} tokens/s", count, apps::count_text(rate)));
  return result["text"];
}

apps::Json describe_prompt(const std::vector<Index>& ids, Index context, Index cached = 0) {
  const Index unseen = std::max<Index>(std::ssize(ids) - context, 0);
  if (unseen > 0)
    apps::note(fmt::format("The prompt has {} tokens, and the model sees only {} of them", ids.size(), context));
  return {{"prompt_ids", ids}, {"unseen_prompt_tokens", unseen}, {"cached_prompt_tokens", cached}};
}

/// The next line that is not empty.
std::optional<std::string> read_turn() {
  for (std::string line; (isatty(STDIN_FILENO) == 0 || std::cerr << "> ") && std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (!line.empty()) return line;
  }
  return std::nullopt;
}

template <Floating T, Device D>
void chat(const Request& request, const apps::Prompter& prompter, const nn::Gpt<T, D>& model) {
  apps::Json messages = apps::Json::array();
  std::optional<nn::Generator<T, D>> generator;
  std::vector<Index> history;  // The generator's tokens
  for (auto turn = request.prompt ? request.prompt : read_turn(); turn; turn = read_turn()) {
    messages.push_back(data::Chat::message("user", *turn));
    const std::vector<Index> ids = prompter.encode_conversation(messages);
    // A template may rewrite earlier turns, and then the cache is of no use.
    const bool continues = generator && std::ranges::mismatch(history, ids).in1 == history.end();
    if (continues) {
      generator->extend({ids.begin() + std::ssize(history), ids.end()});
    } else {
      generator.emplace(model, ids, request.sampling,
                        generator ? request.rng().stream(std::to_string(messages.size())) : request.rng());
    }
    const apps::Json about = describe_prompt(ids, model.context(), continues ? std::ssize(history) - 1 : 0);
    messages.push_back(
        data::Chat::message("assistant", complete(*generator, request, prompter.tokenizer, "", about)));
    history = ids;
    for (const Index id : generator->tokens()) history.push_back(id);
  }
}

void generate(Request& request, apps::Flags& flags) {
  require(!request.chats || (request.samples == 1 && request.stops), "flags",
          "--chat takes one answer at a time, up to its end; leave out --samples and --stop");
  const io::Path folder = apps::model_folder(request.model);
  const apps::Prompter prompter(folder, request.prompting, flags);
  require(prompter.is_chat() || !request.chats, "flags",
          "--chat needs a model with a chat template, and --raw off");
  require(!prompter.is_chat() || request.prompt || request.chats, "flags",
          "{} is a chat model; give the user's turn with --prompt, or pass --chat or --raw", request.model);
  const std::string text = request.prompt.value_or("\n");
  const std::vector<Index> ids = prompter.encode(text);
  require(!ids.empty(), "flags", "--prompt must not be empty; leave it out to start after a line break");

  apps::follow_generation_config(folder, flags, request.sampling);
  require(request.samples == 1 || request.sampling.temperature > 0, "flags",
          "at --temperature 0 all --samples would be the same");
  request.sampling.vocab = prompter.tokenizer.size();
  request.sampling.kept_start = prompter.common_start();
  if (request.stops) request.sampling.stop_ids = apps::stop_ids(folder, prompter.tokenizer);
  request.step = apps::unfinished_step(folder);
  request.common.dtype = apps::dtype_for(folder, request.common.dtype);
  apps::dispatch(request.common, [&]<Floating T, Device D>() {
    const auto model = io::load_model<T, D>(folder);
    if (request.chats) return chat(request, prompter, model);
    nn::Generator<T, D> generator(model, std::vector(static_cast<std::size_t>(request.samples), ids),
                                  request.sampling, request.rng());
    complete(generator, request, prompter.tokenizer, prompter.is_chat() ? "" : data::valid_utf8(text),
             describe_prompt(ids, model.context()));
  });
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("generate", [&] {
    Request request;
    apps::Flags flags("generate", "Continue a prompt with a trained model, or chat with it.",
                      R"(  generate runs/run-1 --prompt "ROMEO:" --tokens 200 --top-k 20
  generate openai-community/gpt2 --prompt "The gradient is" --samples 4
  generate HuggingFaceTB/SmolLM2-135M-Instruct --chat)");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Text");
    flags.add("prompt", &request.prompt, "The text to continue, or for a chat model the user's turn");
    flags.add("chat", &request.chats, "Hold a conversation: each line of standard input is a turn");
    flags.add("samples", &request.samples, "How many to draw, in one batch").range(1, 4096);
    flags.add("stop", &request.stops, "Stop at the model's eos_token_id and at the end-of-text token [true]");
    request.prompting.declare(flags);
    apps::declare_sampling(flags, request.sampling);
    flags.parse(argc, argv);
    generate(request, flags);
  });
}
