// Lesson 4: attention from basic ops. See docs/lessons/4_attention.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

constexpr Index kTime = 8, kDim = 64;

/// How well each query matches each key: [time, dim] twice gives [time, time].
Floats scores_of(const Floats& q, const Floats& k) {
  return matmul(q, k.transpose()) / std::sqrt(static_cast<double>(q.size(-1)));
}

/// e^-∞ = 0, so softmax gives a later token no weight.
Floats causal_mask(const Floats& scores) {
  const auto position = arange<Index>(scores.size(-1));
  return where(position.unsqueeze(0) <= position.unsqueeze(1), scores, -kInfinity<float>);
}

Floats weights_of(const Floats& q, const Floats& k) {
  const auto scores = causal_mask(scores_of(q, k));
  const auto powers = exp(scores - max(scores, -1, true));  // The shift changes nothing, and prevents overflow.
  return powers / sum(powers, -1, true);
}

Floats attend(const Floats& q, const Floats& k, const Floats& v) { return matmul(weights_of(q, k), v); }

/// Attention is a soft dictionary lookup. A query that matches one key well fetches that key's value.
void as_lookup(Lesson& lesson, const Floats& k, const Floats& v) {
  const auto asks_for_key_2 = broadcast_to(10 * k[2], {kTime, kDim});
  lesson.claim("a query like key 2 fetches value 2", nearly_equal(attend(asks_for_key_2, k, v)[5], v[2]));

  const auto asks_for_nothing = zeros({kTime, kDim});
  lesson.claim("a query of zeros takes the mean of the values so far",
               nearly_equal(attend(asks_for_nothing, k, v)[3], mean(v.slice(0, 0, 4), 0)));
}

/// A dot product of `dim` random terms has a standard deviation of √dim. Unscaled, softmax would start out
/// saturated, and pass almost no gradient.
void why_the_scale(Lesson& lesson, Rng& rng) {
  const auto q = randn<float>({100, kDim}, rng), k = randn<float>({100, kDim}, rng);
  const float deviation = std::sqrt(mean(square(scores_of(q, k))).item());
  fmt::print("The scaled scores have a deviation of {:.3f}\n", deviation);
  lesson.claim("dividing by √dim brings the scores' deviation to 1", std::abs(deviation - 1) < 0.1);
}

void teach(Lesson& lesson) {
  Rng rng{4};
  // Each token's vector gives a query (what I look for), a key (what I offer) and a value (what I hand over).
  const auto x = randn<float>({kTime, kDim}, rng).requires_grad();
  const auto projected = [&] { return matmul(x, randn<float>({kDim, kDim}, rng) / std::sqrt(kDim)); };
  const auto q = projected(), k = projected(), v = projected();

  const auto weights = weights_of(q, k);
  fmt::print("The weights of the first four tokens:\n{}\n", weights.slice(0, 0, 4).slice(1, 0, 5));
  lesson.claim("each token's weights add up to 1", nearly_equal(sum(weights, -1), ones({kTime})));

  // The library's op wants [batch, heads, time, dim]. It works in tiles, and never holds all the weights.
  const auto one_head = [](const Floats& rows) { return rows.reshape({1, 1, kTime, kDim}); };
  const auto ours = attend(q, k, v);
  const auto fused = attention(one_head(q), one_head(k), one_head(v), {.causal = true});
  lesson.claim("the fused op gives the same result", nearly_equal(one_head(ours), fused));

  sum(ours[4]).backward();
  const auto influence = sum(square(x.grad()), -1).to_vector();
  lesson.claim("token 4's output depends on tokens 0 to 4, and on no later one",
               std::count(influence.begin(), influence.begin() + 5, 0.0F) == 0 &&
                   std::count(influence.begin() + 5, influence.end(), 0.0F) == 3);

  as_lookup(lesson, k, v);
  why_the_scale(lesson, rng);
  lesson.draw(figure::heatmaps("Rows are queries, and columns are keys",
                               {grid("Scores, at half size", scores_of(q, k) / 2), grid("Weights", weights)}));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
