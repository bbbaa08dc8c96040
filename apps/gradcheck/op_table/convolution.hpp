#pragma once

// The op table's cases for convolution, pooling and resizing.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/conv.hpp"
#include "gradus/ops/more/interpolate.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> convolution_cases() {
  using enum Domain;
  return {
      {"conv1d", "a b w, c b 3, c", kAny, GRADUS_OP(conv1d(x[0], x.wide[1], x.wide[2], {.padding = 1}))},
      {"conv1d, depthwise", "a b w, b 1 4", kAny,
       GRADUS_OP(conv1d(x[0], x[1], {}, {.padding = 3, .groups = larger(x.draw.size('b'), 1)}))},
      {"conv2d", "a b d w, c b 3 3, c", kAny, GRADUS_OP(conv2d(x[0], x[1], x[2], {.padding = 1}))},
      {"conv2d, stride, dilation and groups", "a 2b d w, 2c b 2 3", kAny,
       GRADUS_OP(conv2d(x[0], x[1], {}, {.stride = {2, 3}, .padding = 2, .dilation = {1, 2}, .groups = 2}))},
      {"max_pool1d", "a w", kDistinct,
       GRADUS_OP(max_pool1d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}))},
      {"max_pool2d", "a 2b 2w", kDistinct, GRADUS_OP(max_pool2d(x[0], 2))},
      {"avg_pool1d", "a w", kAny,
       GRADUS_OP(avg_pool1d(x[0], 3, {.stride = 2, .padding = 1, .count_include_pad = false}))},
      {"avg_pool2d", "a b w", kAny, GRADUS_OP(avg_pool2d(x[0], {2, 3}, {.padding = 1, .ceil_mode = true}))},
      {"interpolate", "a 2 b w", kAny, GRADUS_OP(interpolate(x[0], {4, 8}))},
      {"interpolate, bilinear", "a 2 b w", kAny, GRADUS_OP(interpolate(x[0], {4, 8}, {Interpolation::kBilinear}))},
  };
}

}  // namespace gradus::detail
