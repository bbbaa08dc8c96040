#include "common/cli/extensions.hpp"

#ifdef GRADUS_EXTENSIONS
#include "common/instances/models.hpp"
#ifdef GRADUS_EXTENSIONS_IN_DOUBLE
#include "common/instances/double.hpp"
#endif
#include GRADUS_EXTENSIONS
#endif

void gradus::apps::load_extensions([[maybe_unused]] std::string_view dtype,
                                   [[maybe_unused]] std::string_view device) {
#ifdef GRADUS_EXTENSIONS
  const auto load = [&]<Floating T, Device D>() {
    if (dtype == type_name<T>() && device == D::kName) register_extensions<T, D>();
  };
  load.operator()<float, Cpu>();
  load.operator()<bf16, Cpu>();
#ifdef GRADUS_EXTENSIONS_IN_DOUBLE
  load.operator()<double, Cpu>();
#endif
#ifdef GRADUS_HAS_CUDA
  load.operator()<float, Cuda>();
  load.operator()<bf16, Cuda>();
#endif
#endif
}
