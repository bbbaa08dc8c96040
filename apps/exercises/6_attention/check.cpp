#include "exercises/6_attention/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"
#include "exercises/course/reference.hpp"

namespace gradus::course {

void check_attention() {
  const Floats x = normal({2, 5, 12}), by_head = x.reshape({2, 5, 3, 4}).transpose(1, 2);
  step("split_heads and join_heads keep each token's numbers together", [&] {
    expect_close("your split", split_heads(x, 3), by_head,
                 {{x.reshape({2, 3, 5, 4}),
                   "a reshape alone deals one token's numbers out to several positions; "
                   "reshape to [batch, time, heads, head_dim], and then transpose"},
                  {by_head.transpose(1, 2), "the heads must come before the time; transpose(1, 2)"}});
    expect_close("your join", join_heads(by_head), x,
                 {{by_head.reshape({2, 5, 12}), "transpose the heads back behind the time, and then reshape"}});
  });

  const Floats q = normal({2, 3, 5, 4}), k = normal({2, 3, 5, 4}), v = normal({2, 3, 5, 4});
  step("causal_attention is the library's", [&] {
    const auto is_visible = tril(ones<bool>({5, 5}));
    const Floats scores = matmul(q, k.transpose()) / 2;
    expect_close(
        "your attention", causal_attention(q, k, v), attention(q, k, v, {.causal = true}),
        {{attention(q, k, v), "your tokens see later ones; give those keys a score of -∞"},
         {attention(q, k, v, {.causal = true, .scale = 1.0}), "divide the scores by √head_dim"},
         {attention(q, k, v, {.causal = true, .scale = 0.25}), "you divide by head_dim; it is its root"},
         {attention(q, k, v, {.mask = is_visible.transpose()}), "your mask is upside down: it hides the past"},
         {attention(k, q, v, {.causal = true}), "your scores are k·qᵀ; a row must belong to a query"},
         {matmul(gradus::softmax(where(is_visible, scores, 0)), v),
          "you set hidden scores to 0, and e⁰ = 1 still gets weight; use -∞"},
         {matmul(where(is_visible, gradus::softmax(scores), 0), v),
          "you mask after the softmax, so the weights no longer add up to 1; mask the scores"}});
  });

  const AttentionWeights weights{3, normal({12, 12}) * 0.3, normal({12, 12}) * 0.3, normal({12, 12}) * 0.3,
                                 normal({12, 12}) * 0.3};
  step("self_attention is the library's", [&] {
    const auto part = [&](const Floats& matrix) { return split_heads(matmul(x, matrix), 3); };
    const auto turned = [&](const Floats& matrix) { return library_rope(part(matrix), 0); };
    const auto layer = [&](const Floats& queries, const Floats& keys, const Floats& values) {
      return matmul(join_heads(attention(queries, keys, values, {.causal = true})), weights.output);
    };
    expect_close("your layer", self_attention(x, weights),
                 layer(turned(weights.query), turned(weights.key), part(weights.value)),
                 {{layer(part(weights.query), part(weights.key), part(weights.value)),
                   "your layer knows nothing of positions; apply rope to each head's queries and keys"},
                  {layer(turned(weights.query), turned(weights.key), turned(weights.value)),
                   "you turn the values too; rope is for the queries and the keys"}});
  });
  step("its gradient agrees with finite differences", [&] {
    expect_differentiable(
        "your layer", [&](const Floats& input) { return self_attention(input, weights); }, x);
  });
}

}  // namespace gradus::course
