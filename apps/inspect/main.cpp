// Runs a model on a prompt, forward and backward, and writes a page that shows what happened inside it.

#include "common/cli/dispatch.hpp"
#include "common/outputs.hpp"
#include "common/sources/stored_model.hpp"
#include "gradus/io/model_folder.hpp"
#include "inspect/attribution.hpp"
#include "inspect/heads.hpp"
#include "inspect/pass.hpp"
#include "inspect/patching.hpp"

namespace {

using namespace gradus;

struct Request {
  apps::CommonFlags common;
  std::string model, out;
  apps::PromptFlags prompting;
  apps::Question question;
};

template <Floating T, Device D>
void examine(const nn::Gpt<T, D>& model, apps::Inspection& inspection) {
  const nn::Activations<float, D> activations = apps::record_pass(model, inspection);
  const NoGrad no_grad;
  apps::record_head_vectors(model, inspection);
  apps::score_heads(model, inspection);
  inspection.choose_answer(
      inspection.versus.empty() ? apps::Numbers{} : apps::on_host(apps::last_logits(model, inspection.versus, 1)));
  if (!inspection.has_standard_stack()) return;
  inspection.attributions = apps::attributed(apps::logits_to_explain(inspection), model, activations);
  if (!inspection.versus.empty()) apps::patch_activations(model, activations, inspection);
}

void inspect(Request& request, apps::Flags& flags) {
  require(!request.out.empty(), "flags", "name the page to write with --out FILE.html");
  require(!std::filesystem::is_directory(request.out), "flags", "--out must be a file, and {} is a folder",
          request.out);
  detail::require_writable_output(request.out);
  const io::Path folder = apps::model_folder(request.model);
  const apps::Prompter prompter(folder, request.prompting, flags);
  apps::Inspection inspection(io::shareable_path(request.model), io::load_config(folder).with_defaults(), prompter,
                              request.question);
  require(inspection.has_standard_stack() || inspection.versus.empty(), "flags",
          "--versus needs the standard stack, whose layers all add to one residual stream; this model has {}",
          inspection.config.stack);
  inspection.step = apps::unfinished_step(folder);
  inspection.curves = apps::training_curves(folder);
  if (request.common.dtype == "auto") request.common.dtype = "f32";
  apps::dispatch(request.common,
                 [&]<Floating T, Device D>() { examine(io::load_model<T, D>(folder), inspection); });

  const std::string page = apps::inspection_page(inspection);
  if (io::Path(request.out).has_parent_path()) detail::create_folder(io::Path(request.out).parent_path());
  detail::write_output(request.out, page);
  if (!request.common.json && detail::is_stream(request.out)) return;  // It may be standard output.
  if (!request.common.json) return apps::print(fmt::format("Open {} in a browser\n", request.out));
  apps::print_json({{"page", request.out},
                    {"bytes", page.size()},
                    {"tokens", inspection.ids.size()},
                    {"step", inspection.step ? apps::Json(*inspection.step) : apps::Json()},
                    {"loss", inspection.loss()},
                    {"answer", *inspection.answer},
                    {"foil", inspection.foil ? apps::Json(*inspection.foil) : apps::Json()}});
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("inspect", [&] {
    Request request;
    apps::Flags flags("inspect", "Write a page that shows a model at work on a prompt.",
                      R"(  inspect runs/run-1 --out run.html
  inspect openai-community/gpt2 --prompt "When Mary and John went out, John gave a drink to" --out gpt2.html
  inspect openai-community/gpt2 --prompt "The capital of France is" --versus "The capital of Italy is" --out why.html)");
    flags.add("MODEL", &request.model, "A model folder, a run or a Hugging Face name");
    request.common.declare(flags);
    flags.group("Page");
    flags.add("prompt", &request.question.prompt,
              "The text to read, or a chat model's user's turn: 2 to 256 tokens; by default a sentence that "
              "repeats itself");
    flags.add("versus", &request.question.versus,
              "Another prompt of as many tokens, into which the first one's activations are patched");
    flags.add("answer", &request.question.answer, "The next token to explain; by default the likeliest");
    flags.add("foil", &request.question.foil,
              "The token whose logit is subtracted from the answer's; by default the likeliest after --versus");
    flags.add("out", &request.out, "The HTML file to write");
    request.prompting.declare(flags);
    flags.parse(argc, argv);
    inspect(request, flags);
  });
}
