// Lesson 6: from SwiGLU to DSMFN. See docs/lessons/6_dsmfn.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

constexpr Index kTokens = 64, kDim = 16, kBranches = 4, kWidth = 8, kKept = 6;

/// The layer in three stages, on the weights of the library's.
struct PlainLayer {
  const nn::Dsmfn<float>& source;

  Floats project(const Floats& x, const std::string& name) const {
    return matmul(x, source.parameter(name + ".weight").transpose());
  }

  /// 1. SwiGLU's units: a gate, and a value that it lets through. [tokens, branches · width]
  Floats units(const Floats& x) const { return silu(project(x, "gate_proj")) * project(x, "up_proj"); }
  Floats swiglu(const Floats& x) const { return project(units(x), "down_proj"); }

  /// 2. The router sees two numbers for each token, and weighs the branches. [tokens, branches]
  Floats alpha(const Floats& x) const {
    const auto mu = mean(x, -1, true);
    const auto sigma = sqrt(mean(square(x - mu), -1, true) + 1e-5);
    const auto hidden = silu(project(cat({mu, sigma}, -1), "router_in") + source.parameter("router_in.bias"));
    return softmax(project(hidden, "router_out") + source.parameter("router_out.bias"));
  }

  /// 3. The units, cut into branches, are masked and weighted.
  Floats dsmfn(const Floats& x, const Floats& mask) const {
    const auto branches = units(x).reshape({kTokens, kBranches, kWidth}) * mask;
    return project((branches * (kBranches * alpha(x)).unsqueeze(-1)).flatten(1), "down_proj");
  }
};

void teach(Lesson& lesson) {
  Rng rng{6};
  nn::Dsmfn<float> layer(
      {.dim = kDim, .hidden = kBranches * kWidth, .init_deviation = 0.3},
      nn::Variant("dsmfn:mask=learned:router_stats=input:router_gain=1:router_lr=0:score_lr=0.01"), rng);
  const PlainLayer plain{layer};
  const auto x = randn<float>({kTokens, kDim}, rng);
  lesson.claim("a new DSMFN is SwiGLU: its mask is full, and its router uniform",
               nearly_equal(layer(x), plain.swiglu(x)));

  // Plant a task: the right answer is what the layer gives without two of each branch's units.
  const auto wanted = ones({kBranches, kWidth});
  for (Index branch = 0; branch < kBranches; ++branch) wanted[branch].slice(0, 2 * branch, 2 * branch + 2).fill_(0);
  const auto target = plain.dsmfn(x, wanted).detach();

  // A mask of 0 and 1 has no derivative. So relax it to real numbers, and take the loss's gradient in those.
  const auto relaxed = ones({kBranches, kWidth}).requires_grad();
  mean(square(plain.dsmfn(x, relaxed) - target)).backward();
  layer.zero_grad();
  mean(square(layer(x) - target)).backward();
  const auto scores = layer.parameter("mask_scores");
  lesson.claim("the library hands that gradient to the units' scores", nearly_equal(scores.grad(), relaxed.grad()));
  const auto importance = -relaxed.grad();

  // Train the scores alone. Each branch keeps its best-scored units.
  optim::AdamW<float> optimizer({scores}, {.lr = 0.01, .weight_decay = 0});
  for (int step = 0; step < 100; ++step) {
    optimizer.step();
    layer.keep_top(kKept);
    layer.zero_grad();
    mean(square(layer(x) - target)).backward();
  }
  fmt::print("The learned mask:\n{}\n", layer.mask());
  lesson.claim("the mask drops exactly the planted units", layer.mask().to_vector() == wanted.to_vector());

  // Make the router non-uniform, and freeze the mask. The library then skips the masked units.
  layer.parameter("router_out.weight").detach().copy_(randn<float>({kBranches, 16}, rng));
  layer.freeze_mask();
  fmt::print("The branch weights of three tokens:\n{}\n", plain.alpha(x).slice(0, 0, 3));
  lesson.claim("the fused layer is the three stages", nearly_equal(layer(x), plain.dsmfn(x, layer.mask())));
  lesson.claim("and it is no longer SwiGLU", !nearly_equal(layer(x), plain.swiglu(x)));

  lesson.draw(figure::heatmaps(
      "A row for each branch; orange units do harm",
      {grid("Each unit's worth", importance / max(abs(importance))), grid("The learned mask", layer.mask())}));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
