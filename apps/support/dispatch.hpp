#pragma once

#include "support/compiled.hpp"
#include "support/program.hpp"

// A user's variants: a header that defines `template <Floating T, Device D> void register_extensions()`.
#ifdef GRADUS_EXTENSIONS
#include GRADUS_EXTENSIONS
#endif

namespace gradus::apps {

/// Calls `program<T, D>()` with the element type and the device that the flags chose.
template <class Program>
void dispatch(CommonFlags& common, Program program) {
  common.resolve();
  const auto run = [&]<Floating T, Device D>() {
#ifdef GRADUS_EXTENSIONS
    register_extensions<T, D>();
#endif
    program.template operator()<T, D>();
  };
  if (common.dtype == "bf16") return run.template operator()<bf16, Cpu>();
  run.template operator()<float, Cpu>();
}

}  // namespace gradus::apps
