#pragma once

// An example that is given a folder saves its initial weights and its data there, so that PyTorch can repeat it.

#include <gradus/gradus.hpp>
#include <gradus/io/npy.hpp>

namespace example {

inline void save_inputs(int argc, char** argv, const gradus::nn::Module<float>& model,
                        gradus::nn::Parameters<float> data) {
  if (argc < 2) return;
  gradus::require(argc == 2 && argv[1][0] != '-' && std::filesystem::create_directory(argv[1]), "example",
                  "the one optional argument is a new folder for the initial weights and the data; got {}",
                  argv[1]);
  for (const auto& parameter : model.parameters()) data.push_back(parameter);
  for (const auto& entry : data)
    gradus::io::save_npy(entry.value, gradus::io::Path(argv[1]) / (entry.name + ".npy"));
}

inline void print_loss(gradus::Index step, const gradus::Tensor<float>& loss) {
  if (step < 10 || step % 50 == 0) fmt::print("step {} loss {:.6g}\n", step, loss.item());
}

inline int report_error(const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}

}  // namespace example
