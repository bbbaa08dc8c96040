// Copies a .npy file through a tensor of the given type: npy_run f32|f64|i32|bool IN OUT

#include <string>

#include "common/instances/double.hpp"
#include "gradus/io/npy.hpp"

int main(int argc, char** argv) try {
  using namespace gradus;
  require(argc == 4, "npy_run", "give a type and two paths");
  const std::string type = argv[1];
  if (type == "f32") io::save_npy(io::load_npy<float>(argv[2]), argv[3]);
  if (type == "f64") io::save_npy(io::load_npy<double>(argv[2]), argv[3]);
  if (type == "i32") io::save_npy(io::load_npy<std::int32_t>(argv[2]), argv[3]);
  if (type == "bool") io::save_npy(io::load_npy<bool>(argv[2]), argv[3]);
} catch (const gradus::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
