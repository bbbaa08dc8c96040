#pragma once

// The table of op test cases that drives gradcheck and the comparisons between types and devices.

#include "gradcheck/op_table/attention.hpp"
#include "gradcheck/op_table/convolution.hpp"
#include "gradcheck/op_table/elementwise.hpp"
#include "gradcheck/op_table/layers.hpp"
#include "gradcheck/op_table/products.hpp"
#include "gradcheck/op_table/rearranging.hpp"
#include "gradcheck/op_table/reductions.hpp"

namespace gradus::detail {

/// Every op and each of its options, in the same order for every type and device. run.hpp runs and compares them.
/// It is slow to compile, so instantiate it in a file of its own.
template <Floating T, Device D>
std::vector<OpCase<T, D>> op_table() {
  std::vector<OpCase<T, D>> table;
  for (const auto family :
       {elementwise_cases<T, D>, reduction_cases<T, D>, rearranging_cases<T, D>, product_cases<T, D>,
        layer_cases<T, D>, attention_cases<T, D>, convolution_cases<T, D>}) {
    for (const auto& entry : family()) table.push_back(entry);
  }
  return table;
}

}  // namespace gradus::detail
