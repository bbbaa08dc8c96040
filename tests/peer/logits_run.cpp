// logits_run MODEL FOLDER [FFN] reads ids.safetensors in FOLDER, and writes logits.safetensors there. With FFN, the
// model is converted to that variant as it loads.

#include "gradus/io/model_folder.hpp"
#include "support/compiled.hpp"

int main(int argc, char** argv) {
  using namespace gradus;
  if (argc < 3) return 2;
  const io::Path folder = argv[2];
  nn::GptConfig config = io::load_config(argv[1]);
  if (argc > 3) config.ffn = argv[3];
  const nn::Gpt<float> model(config, argc > 3 ? nn::Init(Rng{1}) : nn::Init::blank());
  io::load_weights(model, argv[1]);
  const nn::Inference inference(model);
  io::SafetensorsWriter results;
  results.add("logits", model(io::Safetensors(folder / "ids.safetensors").read<Index>("ids")));
  results.save(folder / "logits.safetensors");
}
