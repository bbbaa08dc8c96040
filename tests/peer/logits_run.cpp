// logits_run MODEL FOLDER f32|f64 [FFN] reads ids.safetensors in FOLDER, and writes logits.safetensors there. With
// FFN, the model is converted to that variant as it loads.

#include "common/instances/double.hpp"
#include "common/instances/files.hpp"
#include "gradus/io/model_folder.hpp"

namespace {

using namespace gradus;

template <Floating T>
void write_logits(const io::Path& stored, const io::Path& folder, const char* variant) {
  nn::GptConfig config = io::load_config(stored);
  if (variant != nullptr) config.ffn = variant;
  const nn::Gpt<T> model(config, variant != nullptr ? nn::Init(Rng{1}) : nn::Init::blank());
  io::load_weights(model, stored);
  const nn::Inference inference(model);
  io::SafetensorsWriter results;
  results.add("logits", model(io::Safetensors(folder / "ids.safetensors").read<Index>("ids")));
  results.save(folder / "logits.safetensors");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  (std::string_view(argv[3]) == "f64" ? write_logits<double> : write_logits<float>)(argv[1], argv[2], argv[4]);
}
