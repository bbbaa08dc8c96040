#include "exercises/8_gpt/weights.hpp"
#include "exercises/9_kv_cache/task.hpp"
#include "exercises/course/exercises.hpp"

namespace gradus::course {

void check_kv_cache() {
  const nn::Gpt<float> gpt = gpt_to_check_against();
  const Model model = CopiedModel(gpt).model;
  const NoGrad no_grad;
  const AttentionWeights& weights = model.blocks[0].attention;
  const auto empty_cache = [] { return Cache{zeros({2, 2, 0, 8}), zeros({2, 2, 0, 8})}; };

  const Floats x = normal({2, 9, 16}), expected = self_attention(x, weights);
  const auto projected = [&](const Floats& matrix) { return split_heads(matmul(x, matrix), 2); };
  const Floats q = projected(weights.query), k = projected(weights.key), v = projected(weights.value);
  Cache cache = empty_cache();
  /// Gives the student's layer the tokens [start, end).
  const auto feed = [&](Index start, Index end) {
    const Floats yours = cached_attention(x.slice(1, start, end), weights, cache);
    expect(cache.keys.size(2) == end && cache.values.size(2) == end,
           fmt::format("after {} tokens your cache has {} keys and {} values; append the new ones along axis 2",
                       end, cache.keys.size(2), cache.values.size(2)));
    const Floats keys = library_rope(k, 0).slice(2, 0, end), values = v.slice(2, 0, end);
    expect_close("your new key", cache.keys.slice(2, start, end), keys.slice(2, start, end),
                 {{k.slice(2, start, end), start == 0 ? "store the keys after rope, so that none is turned again"
                                                      : "a new key is at the position after the cache's last; "
                                                        "start rope at the cache's length"}});
    const auto layer = [&](Index position, const AttentionOptions<float>& options) {
      const Floats mixed = attention(library_rope(q.slice(2, start, end), position), keys, values, options);
      return matmul(join_heads(mixed), weights.output);
    };
    expect_close("your layer's output", yours, expected.slice(1, start, end),
                 {{layer(0, {.causal = true}), "your query is at position 0; start its rope at the cache's length"},
                  {layer(start, {.causal_upper_left = true}),
                   "your mask hides cached keys; the queries are the last positions, so shift its diagonal"},
                  {layer(start, {}), "several new tokens at once still need a mask between them"}});
  };
  step("a prompt fills an empty cache", [&] { feed(0, 4); });
  step("one more token sees all before it", [&] { feed(4, 5); });
  step("so do several more", [&] { feed(5, 9); });

  std::vector<Cache> caches{empty_cache(), empty_cache()};
  step("token by token, cached_forward gives the library's logits", [&] {
    Rng rng{9};
    const Ids ids = randint(0, 11, {2, 12}, rng);
    const Floats logits = gpt(ids);
    for (Index time = 0; time < 12; ++time) {
      const Floats yours = cached_forward(model, ids.slice(1, time, time + 1), caches);
      expect(caches[0].keys.size(2) == time + 1 && caches[1].keys.size(2) == time + 1,
             "each block must add to its own cache, and take it by reference");
      expect_close(fmt::format("at token {}, your logit", time), yours, logits.slice(1, time, time + 1));
    }
  });
  step("cache_bytes is what the caches hold", [&] {
    Index held = 0;
    for (const Cache& layer : caches) held += (layer.keys[0].numel() + layer.values[0].numel()) * 4;
    const Index yours = cache_bytes(2, 16, 12);
    expect(yours * 2 != held, "you count half of it: a token has a key and a value");
    expect(yours * 4 != held, "you count numbers; a float has 4 bytes");
    expect(yours == held, fmt::format("for 2 layers of 16 and 12 tokens you give {}, and not {}", yours, held));
  });
}

}  // namespace gradus::course
