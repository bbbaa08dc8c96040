// Built for two instruction sets, whose objects must then refuse to link.

#include "gradus/backend/cpu/simd.hpp"
