#include "every_header.hpp"

gradus::CachingAllocator* allocator_of_second_file() { return &gradus::Cpu::allocator(); }
