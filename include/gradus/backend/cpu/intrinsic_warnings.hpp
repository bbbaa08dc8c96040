#pragma once

// The AVX-512 intrinsics of g++ 12 pass an undefined vector on purpose, and then warn about it wherever they are
// inlined (GCC bug 105593). These bracket the only code that calls intrinsics.

#if defined(__GNUC__) && __GNUC__ == 12 && !defined(__clang__) && defined(__AVX512F__)
#define GRADUS_BEGIN_INTRINSICS                                                        \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define GRADUS_END_INTRINSICS _Pragma("GCC diagnostic pop")
#else
#define GRADUS_BEGIN_INTRINSICS
#define GRADUS_END_INTRINSICS
#endif
