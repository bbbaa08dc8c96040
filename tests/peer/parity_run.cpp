// Our side of parity.py. It reads weights, batches and settings from FOLDER, and writes what it computes there.

#include "common/instances/models.hpp"
#include "gradus/io/safetensors.hpp"

namespace {

using namespace gradus;

class Experiment {
 public:
  explicit Experiment(const std::string& folder) : folder_(folder), task_(folder + "/task.safetensors") {}

  void run() const {
    io::SafetensorsWriter results;
    const auto model = initial_model();
    results.add("logits", model(task_.read<Index>("ids")[0]));
    loss(model, 0).backward();
    for (const auto& parameter : model.parameters())
      results.add("gradient/" + parameter.name, parameter.value.grad());

    const optim::AdamWOptions adamw{
        .lr = number("adamw_lr"), .eps = number("eps"), .weight_decay = number("weight_decay")};
    const optim::MuonOptions muon{.lr = number("muon_lr"), .weight_decay = number("weight_decay")};
    const auto with_adamw = initial_model(), with_muon = initial_model();
    train(with_adamw, optim::AdamW(with_adamw.parameters(), adamw));
    train(with_muon, optim::Muon(with_muon.parameters(), muon, adamw));
    for (const auto& parameter : with_adamw.parameters()) results.add("adamw/" + parameter.name, parameter.value);
    for (const auto& parameter : with_muon.parameters()) results.add("muon/" + parameter.name, parameter.value);
    results.save(folder_ + "/results.safetensors");
  }

 private:
  const std::string& text(const std::string& key) const { return task_.metadata().at(key); }
  double number(const std::string& key) const { return std::stod(text(key)); }
  Index whole(const std::string& key) const { return std::stoll(text(key)); }

  nn::Gpt<float> initial_model() const {
    nn::GptConfig config{.arch = text("arch"),
                         .vocab = whole("vocab"),
                         .context = whole("context"),
                         .layers = whole("layers"),
                         .dim = whole("dim"),
                         .heads = whole("heads"),
                         .kv_heads = whole("kv_heads"),
                         .hidden = whole("hidden"),
                         .ffn = text("ffn"),
                         .bigrams = whole("bigrams")};
    config.qk_norm = config.embedding_norm = config.key_offset = config.value_embeddings = config.bigrams > 0;
    nn::Gpt<float> model(config, nn::Init::blank());
    io::load(model, folder_ + "/weights.safetensors");
    return model;
  }

  Tensor<float> loss(const nn::Gpt<float>& model, Index step) const {
    return model.loss(task_.read<Index>("ids")[step], task_.read<Index>("targets")[step]);
  }

  void train(const nn::Gpt<float>& model, optim::Optimizer<float>&& optimizer) const {
    for (Index step = 0; step < whole("steps"); ++step) {
      if (step == whole("freeze_step")) model.on_load();  // From here on, DSMFN runs compacted.
      if (text("ffn").find("l1=") != std::string::npos) model.on_step({step, whole("steps")});
      optimizer.zero_grad();
      loss(model, step).backward();
      optimizer.clip_grad_norm(number("max_norm"));
      optimizer.step();
    }
  }

  std::string folder_;
  io::Safetensors task_;
};

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "parity_run", "the one argument is a folder that parity.py has filled");
  Experiment(argv[1]).run();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
