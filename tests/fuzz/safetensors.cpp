// Any bytes either read as tensors or give a gradus::Error.

#include "gradus/io/safetensors.hpp"

#include "input_file.hpp"

using namespace gradus;

template <Element T>
static void read_as(const io::Safetensors& file, const std::string& name) {
  try {
    if (file.read<T>(name).shape() != file.shape(name)) std::abort();
  } catch (const Error&) {
    return;
  }
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    const io::Safetensors file(testing::input_file(bytes, size));
    for (const std::string& name : file.names()) {
      read_as<float>(file, name);
      read_as<Index>(file, name);
    }
    file.verify_checksum();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
