#pragma once

// The op table's cases for views, joins and indexing.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/indexing.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/operators.hpp"
#include "gradus/ops/rearrange.hpp"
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
      {"flip", "a b w", kAny, GRADUS_OP(flip(x[0], {0, -1}))},
      {"roll", "a w", kAny, GRADUS_OP(roll(x[0], {-1, 9}, {0, 1}))},
      {"repeat", "a w", kAny, GRADUS_OP(repeat(x[0], {2, 1, 3}))},
      {"repeat_interleave", "a w", kAny, GRADUS_OP(repeat_interleave(x[0], 2, 1))},
      {"repeat_interleave, counts", "v w", kAny, GRADUS_OP(repeat_interleave(x[0], x.indices("v", 3), 0))},
      {"chunk", "a 5 w", kAny, GRADUS_OP(chunk(x[0], 3, 1)[1])},
      {"gather", "a w b", kAny, GRADUS_OP(gather(x[0], 1, x.indices("a v b", x.draw.size('w'))))},
      {"gather, smaller indices", "2a w", kAny, GRADUS_OP(gather(x[0], 1, x.indices("a v", x.draw.size('w'))))},
      {"index_select, rows", "a w", kAny, GRADUS_OP(index_select(x[0], 0, x.indices("v", x.draw.size('a'))))},
      {"index_select, columns", "a w", kAny, GRADUS_OP(index_select(x[0], 1, x.indices("v", x.draw.size('w'))))},
      {"index_sum", "a w", kAny, GRADUS_OP(index_sum(x[0], 1, x.indices("w", 7), 7))},
      {"index_select, middle axis", "a b w", kAny,
       GRADUS_OP(index_select(x[0], 1, x.indices("c", x.draw.size('b'))))},
      {"index_sum, rows", "a v w", kAny, GRADUS_OP(index_sum(x[0], 1, x.indices("v", 7), 7))},
      {"index", "a b w", kAny,
       GRADUS_OP(index(x[0], {x.indices("c 1", x.draw.size('a')), x.indices("d", x.draw.size('b'))}))},
      {"index, mask", "a w", kAny, GRADUS_OP(x[0][x.flags("a w")])},
      {"index_put", "w a, a", kAny, GRADUS_OP(index_put(x[0], {x.distinct("b", x.draw.size('w'))}, x[1]))},
      {"index_put, accumulate", "a w, v w", kAny,
       GRADUS_OP(index_put(x[0], {x.indices("v", x.draw.size('a'))}, x[1], true))},
      {"index_put, mask", "v w, w", kAny, GRADUS_OP(index_put(x[0], x.flags("v"), x[1]))},
      {"scatter", "a w, a b", kAny, GRADUS_OP(scatter(x[0], 1, x.distinct("a b", x.draw.size('w')), x[1]))},
      {"scatter_add", "a w, v w", kAny, GRADUS_OP(scatter_add(x[0], 0, x.indices("v w", x.draw.size('a')), x[1]))},
      {"scatter_add, smaller indices", "2a w, 2a 2v", kAny,
       GRADUS_OP(scatter_add(x[0], 1, x.indices("a v", x.draw.size('w')), x[1]))},
      {"nonzero", "a w", kAny, GRADUS_STEP_OP(nonzero(x[0] > 0))},
      {"one_hot", "w", kAny, GRADUS_STEP_OP(one_hot(x.indices("w", 7), 7))},
      {"bincount", "w", kAny, GRADUS_OP(bincount(x.indices("w", 7), x[0], 7))},
      {"embedding", "a w", kAny, GRADUS_OP(embedding(x.indices("b c", x.draw.size('a')), x[0]))},
      {"embedding, wide table", "a w", kAny,
       GRADUS_OP(embedding<T>(x.indices("b c", x.draw.size('a')), x.wide[0]))},
  };
}

}  // namespace gradus::detail
