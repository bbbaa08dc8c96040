#pragma once

// Tensors on standard input and output: a count, and for each its rank, sizes and elements, all of 8 bytes.

#include <iostream>
#include <vector>

#include "gradus/gradus.hpp"

namespace gradus::testing {

#ifdef GRADUS_HAS_CUDA
using Tested = Cuda;
#else
using Tested = Cpu;
#endif

template <class Number>
std::vector<Number> read_numbers(Index count) {
  std::vector<Number> numbers(static_cast<std::size_t>(count));
  std::cin.read(reinterpret_cast<char*>(numbers.data()), count * Index{sizeof(Number)});
  return numbers;
}

template <class Number>
void write_numbers(const std::vector<Number>& numbers) {
  std::cout.write(reinterpret_cast<const char*>(numbers.data()), std::ssize(numbers) * Index{sizeof(Number)});
}

template <Numeric Number>
using Arrays = std::vector<Tensor<Number, Tested>>;

template <Numeric Number>
Arrays<Number> read_arrays() {
  Arrays<Number> arrays;
  for (Index left = read_numbers<Index>(1)[0]; left > 0; --left) {
    Shape shape;
    for (const Index size : read_numbers<Index>(read_numbers<Index>(1)[0])) shape.push_back(size);
    arrays.push_back(Tensor<Number, Tested>::from(shape, read_numbers<Number>(shape.numel())));
  }
  return arrays;
}

/// After an empty line, which says that there was no error.
template <Numeric Number>
void write_arrays(const Arrays<Number>& arrays) {
  std::cout << '\n';
  write_numbers<Index>({std::ssize(arrays)});
  for (const auto& array : arrays) {
    write_numbers<Index>({array.rank()});
    write_numbers<Index>({array.shape().begin(), array.shape().end()});
    write_numbers(array.to_vector());
  }
}

}  // namespace gradus::testing
