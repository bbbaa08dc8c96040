// Trains the library's GPT with the student's layer and with SwiGLU, on the same seeds.

#include "exercises/12_dsmfn/weights.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/short_run.hpp"
#include "exercises/course/step.hpp"

namespace gradus::course {

namespace {

/// The student's function, on the parameters of the library's layer.
class StudentLayer : public nn::Ffn<float> {
 public:
  StudentLayer(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init), owner_(config, nn::Variant(kRealDsmfn), init) {
    for (const auto& parameter : owner_.parameters()) add_parameter(parameter);
  }

  Floats forward(const Floats& x, const Floats& /*stream*/) override {
    return dsmfn(x.flatten(0, 1), weights_of(owner_)).reshape(x.shape());
  }

 private:
  nn::Dsmfn<float> owner_;
};

/// The seed sets the initial weights and the batches.
double validation_loss(const char* ffn, const SplitText& text, std::uint64_t seed) {
  const nn::Gpt<float> model({.vocab = 256, .context = 32, .layers = 2, .dim = 32, .hidden = 96, .ffn = ffn},
                             Rng{seed});
  return loss_after_training(model, text, 300, 16, Rng{seed});
}

}  // namespace

void compare_with_swiglu(const std::string& text) {
  constexpr int kSeeds = 5;
  constexpr double kT = 2.776;  // 95% of Student's t with 4 degrees of freedom lies within this.
  nn::register_variant<StudentLayer>("yours");
  const SplitText split(byte_tokens(text));

  fmt::print("\nThe loss on unseen text:\n{:>6}{:>10}{:>10}{:>12}\n", "Seed", "Yours", "SwiGLU", "Difference");
  std::vector<double> yours, swiglu;
  for (int seed = 1; seed <= kSeeds; ++seed) {
    yours.push_back(validation_loss("yours", split, seed));
    swiglu.push_back(validation_loss("swiglu", split, seed));
    fmt::print("{:6}{:10.3f}{:10.3f}{:+12.3f}\n", seed, yours.back(), swiglu.back(), yours.back() - swiglu.back());
    expect(std::isfinite(yours.back()), "FAILED  with your layer the training diverged");
  }
  const auto [low, high] = paired_interval(yours, swiglu, kT);
  const char* verdict = high < 0  ? "yours is better here"
                        : low > 0 ? "SwiGLU is better here"
                                  : "these runs cannot tell";
  fmt::print("The 95% interval is {:+.3f} to {:+.3f}: {}.\n\n", low, high, verdict);
}

}  // namespace gradus::course
