// Runs a model on a prompt, forward and backward, and writes a page that shows what happened inside it.

#include "common/cli/dispatch.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/io/own_files.hpp"
#include "inspect/inspection.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, tokenizer, out;
  std::optional<std::string> prompt;
  bool adds_special_tokens = false;
};

template <Floating T, Device D>
apps::Numbers on_host(const Tensor<T, D>& x) {
  return cast<float>(x.detach()).to_vector();
}

template <Floating T, Device D>
void record_pass(const nn::Gpt<T, D>& model, apps::Inspection& inspection) {
  const Index time = std::ssize(inspection.ids);
  std::vector<Index> next(inspection.ids.begin() + 1, inspection.ids.end());
  next.push_back(CrossEntropyOptions{}.ignore_index);  // Nothing follows the last token.
  const auto ids = Tensor<Index, D>::from({1, time}, inspection.ids),
             targets = Tensor<Index, D>::from({1, time}, next);

  nn::Activations<float, D> activations;
  activations.capture("*").run([&] { model.loss(ids, targets).backward(); });

  const NoGrad no_grad;
  const auto captured = [&](const std::string& name) {
    return activations.contains(name) ? on_host(activations[name]) : apps::Numbers{};
  };
  const auto add_stream = [&](const Tensor<float, D>& stream) {
    const auto logits = model.logits_of(model.final_norm()(cast<T>(stream)));  // The logit lens
    inspection.add_stream(on_host(stream), on_host(stream.grad()), on_host(logits));
  };
  const auto squared_gradient = [](const nn::Module<T, D>& module) {
    double total = 0;
    for (const auto& parameter : module.parameters()) {
      if (parameter.value.has_grad()) total += apps::sum_of_squares(on_host(parameter.value.grad()));
    }
    return total;
  };

  add_stream(activations["embeddings"]);
  for (const auto& block : model.blocks()) {
    add_stream(activations[block.name() + ".output"]);
    const auto* dsmfn = dynamic_cast<const nn::Dsmfn<T, D>*>(block.ffn.get());
    inspection.layers.push_back({.attention = captured(block.name() + ".self_attn.weights"),
                                 .branch_weights = captured(block.name() + ".mlp.branch_weights"),
                                 .mask = dsmfn != nullptr ? on_host(dsmfn->mask()) : apps::Numbers{},
                                 .attention_gradient = std::sqrt(squared_gradient(*block.attention)),
                                 .ffn_gradient = std::sqrt(squared_gradient(*block.ffn))});
  }
}

void inspect(Request& request) {
  require(!request.out.empty(), "flags", "name the page to write with --out FILE.html");
  require(!std::filesystem::is_directory(request.out), "flags", "--out must be a file, and {} is a folder",
          request.out);
  detail::require_writable_output(request.out, detail::kPage);
  const io::Path folder = apps::model_folder(request.model);
  const auto tokenizer = apps::tokenizer_for(folder, request.tokenizer);
  if (!tokenizer) detail::reject_file(folder, "the model has no tokenizer.json; name one with --tokenizer");

  apps::Inspection inspection(request.model, io::load_config(folder).with_defaults(),
                              apps::with_special_tokens(*tokenizer, request.adds_special_tokens), request.prompt);
  inspection.step = apps::unfinished_step(folder);
  inspection.curves = apps::training_curves(folder);
  if (request.common.dtype == "auto") request.common.dtype = "f32";
  apps::dispatch(request.common,
                 [&]<Floating T, Device D>() { record_pass(io::load_model<T, D>(folder), inspection); });

  const std::string page = apps::inspection_page(inspection);
  if (io::Path(request.out).has_parent_path()) detail::create_folder(io::Path(request.out).parent_path());
  detail::write_output(request.out, page, detail::kPage);
  if (!request.common.json && detail::is_stream(request.out)) return;  // It may be standard output.
  if (!request.common.json) return apps::print(fmt::format("Open {} in a browser\n", request.out));
  apps::print_json({{"page", request.out},
                    {"bytes", page.size()},
                    {"tokens", inspection.ids.size()},
                    {"step", inspection.step ? apps::Json(*inspection.step) : apps::Json()},
                    {"loss", inspection.loss()}});
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("inspect", [&] {
    Request request;
    apps::Flags flags("inspect", "Write a page that shows a model at work on a prompt.",
                      R"(  inspect runs/run-1 --out run.html
  inspect openai-community/gpt2 --prompt "When Mary and John went out, John gave a drink to" --out gpt2.html)");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Page");
    flags.add("prompt", &request.prompt,
              "The text to read: 2 to 256 tokens; by default a sentence that repeats itself");
    flags.add("special-tokens", &request.adds_special_tokens, apps::kSpecialTokensHelp);
    flags.add("out", &request.out, "The HTML file to write");
    flags.add("tokenizer", &request.tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
    flags.parse(argc, argv);
    inspect(request);
  });
}
