#include "gradus/data/token_file.hpp"
#include "gradus/train/checkpoint.hpp"
#include "gradus/train/choices.hpp"
#include "gradus/train/evaluate.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

/// It is sure that each id is followed by the sum of all so far, modulo 5. It takes no cache, and has no loss.
struct RunningSum : nn::Module<float> {
  Tensor<float> operator()(const Tensor<Index>& ids) const {
    return embedding<float>(cumsum(ids, 1) % 5, eye(5) * 2);
  }
  static Index context() { return 8; }
};

struct DoubledLoss : nn::Gpt<float> {
  using Gpt::Gpt;
  Tensor<float> loss(const Ids& ids, const Ids& targets) const { return Gpt::loss(ids, targets) * 2; }
};

struct Contrary : nn::Gpt<float> {
  using Gpt::Gpt;
  Tensor<float> operator()(const Ids& ids, nn::KvCache<float>* cache = nullptr) const {
    return -Gpt::operator()(ids, cache);
  }
};

TEST_CASE("evaluation, choices and generation take any language model") {
  const RunningSum model;
  const std::vector<Index> sums{1, 1, 2, 4, 3, 1};
  CHECK_CLOSE(train::evaluate(model, data::as_token_stream(sums)).loss(), std::log(1 + 4 / std::exp(2.0)), 1e-6);
  nn::Generator generator(model, {1, 1}, {.temperature = 0});
  for (const Index expected : {2, 4, 3, 1}) CHECK(generator.next() == expected);
  CHECK(train::score_choices(model, {{{1, 1, 2}, {{2, 2}, {4, 3}, {4, 4}}, 1}}).accuracy() == 1);
}

TEST_CASE("a class derived from Gpt is scored and sampled as itself") {
  const auto tokens = data::as_token_stream(random_ids({50}).to_vector());
  const nn::Gpt<float> plain(tiny_gpt(), Rng{1});
  CHECK_CLOSE(train::evaluate(DoubledLoss(tiny_gpt(), Rng{1}), tokens).loss(),
              2 * train::evaluate(plain, tokens).loss(), 1e-6);
  nn::Generator generator(Contrary(tiny_gpt(), Rng{1}), {3}, {.temperature = 0});
  CHECK(generator.next() == argmin(plain(tensor<Index>({1, 1}, {3}))).item());
}

struct UnnamedPart : nn::Module<float> {
  UnnamedPart(const nn::Init& init, bool by_position) {
    for (Index i = 0; i < 2; ++i) layers.emplace_back(2, 2, init / "layers" / i);
    if (by_position) {  // `add_as` takes no name from a part, so this module stays unnamed, as in 0.1.
      for (const auto& layer : layers) add_as(layer.name(), layer);
    } else {
      add(layers);
    }
  }
  std::vector<nn::Linear<float>> layers;
};

struct Whole : nn::Module<float> {
  Whole(const nn::Init& init, bool by_position) : part(init / "part", by_position) {
    add_parameter("cls", zeros({2}));
    add(part);
  }
  UnnamedPart part;
};

TEST_CASE("a module is named after the Init of its parts, and opens a checkpoint that named it by position") {
  const Whole model(Rng{1}, false), earlier(Rng{2}, true);
  CHECK(model.parameters().back().name == "part.layers.1.bias");
  CHECK(earlier.parameters().back().name == "0.layers.1.bias");
  CHECK_SAME(model.part.layers[1].weight, nn::Linear<float>(2, 2, nn::Init(Rng{1}) / "part" / "layers.1").weight);

  const TempFolder folder;
  train::save_checkpoint(folder / "saved", earlier, optim::AdamW(earlier.parameters()));
  train::Checkpoint(folder / "saved").restore(model, optim::AdamW(model.parameters()));
  CHECK_SAME(all_values(model.state()), all_values(earlier.state()));
}

}  // namespace
}  // namespace gradus::testing
