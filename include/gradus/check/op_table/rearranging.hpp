#pragma once

// The op table's cases for views, joins and indexing.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/arithmetic.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> rearranging_cases() {
  using enum Domain;
  return {
      {"clone", "a w", kAny, GRADUS_OP(x[0].clone())},
      {"contiguous", "a w", kAny, GRADUS_OP(x[0].transpose().contiguous())},
      {"reshape", "a 2w", kAny, GRADUS_OP(x[0].reshape({2 * x.draw.size('a'), x.draw.size('w')}))},
      {"flatten", "a b w", kAny, GRADUS_OP(x[0].flatten(1))},
      {"unsqueeze", "a w", kAny, GRADUS_OP(x[0].unsqueeze(1))},
      {"squeeze", "a 1 w", kAny, GRADUS_OP(x[0].squeeze(1))},
      {"permute", "a b w", kAny, GRADUS_OP(x[0].permute({2, 0, 1}))},
      {"transpose", "a b w", kAny, GRADUS_OP(x[0].transpose(0, 1))},
      {"slice", "a w", kAny, GRADUS_OP(x[0].slice(1, 2, -1, 3))},
      {"select", "a 3 w", kAny, GRADUS_OP(x[0].select(1, -2))},
      {"broadcast_to", "a 1", kAny, GRADUS_OP(broadcast_to(x[0], x.draw.shapes("b a w").front()))},
      {"cat", "a w, b w", kAny, GRADUS_OP(cat({x[0], x[1], x[0]}))},
      {"cat, last axis", "a w, a b", kAny, GRADUS_OP(cat({x[0], x[1]}, -1))},
      {"cat_view", "2a w", kAny, GRADUS_OP(cat_view(split(x[0], {x.draw.size('a'), x.draw.size('a')})))},
      {"stack", "a w, a w", kAny, GRADUS_OP(stack({x[0], x[1]}, 1))},
      {"split", "a 3 w", kAny, GRADUS_OP(split(x[0], 2, 1)[0] * split(x[0], 2, 1)[1])},
      {"pad", "a 3 w", kAny, GRADUS_OP(pad(x[0], {2, 1, -1, 3}, 0.5))},
      {"gather", "a w b", kAny, GRADUS_OP(gather(x[0], 1, x.indices("a v b", x.draw.size('w'))))},
      {"gather, smaller indices", "2a w", kAny, GRADUS_OP(gather(x[0], 1, x.indices("a v", x.draw.size('w'))))},
      {"index_select, rows", "a w", kAny, GRADUS_OP(index_select(x[0], 0, x.indices("v", x.draw.size('a'))))},
      {"index_select, columns", "a w", kAny, GRADUS_OP(index_select(x[0], 1, x.indices("v", x.draw.size('w'))))},
      {"index_sum", "a w", kAny, GRADUS_OP(index_sum(x[0], 1, x.indices("w", 7), 7))},
      {"embedding", "a w", kAny, GRADUS_OP(embedding(x.indices("b c", x.draw.size('a')), x[0]))},
      {"embedding, wide table", "a w", kAny,
       GRADUS_OP(embedding<T>(x.indices("b c", x.draw.size('a')), x.wide[0]))},
  };
}

}  // namespace gradus::detail
