// Lesson 2: backpropagation by hand, then by the engine. See docs/lessons/2_backpropagation.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

constexpr Index kPoints = 40, kUnits = 12;

/// y = tanh(x·w1 + b1)·w2
struct Network {
  Floats w1, b1, w2;  // [1, units], [units], [units, 1]

  Floats hidden(const Floats& x) const { return tanh(matmul(x, w1) + b1); }
  Floats operator()(const Floats& x) const { return matmul(hidden(x), w2); }
};

Floats loss_of(const Network& net, const Floats& x, const Floats& target) { return mean(square(net(x) - target)); }

/// The chain rule, from the loss backwards. dz stands for ∂loss/∂z, and has the shape of z.
Network gradient_by_hand(const Network& net, const Floats& x, const Floats& target) {
  const NoGrad no_grad;
  const auto h = net.hidden(x);
  const auto dy = 2 * (net(x) - target) / kPoints;  // loss = mean((y - target)²)
  const auto dw2 = matmul(h.transpose(), dy);       // y = h·w2
  const auto dh = matmul(dy, net.w2.transpose());
  const auto da = dh * (1 - h * h);            // h = tanh(a)
  const auto dw1 = matmul(x.transpose(), da);  // a = x·w1 + b1
  const auto db1 = sum(da, 0);                 // b1 was broadcast over the points, so their gradients add up.
  return {dw1, db1, dw2};
}

/// The definition of a derivative: move one weight a little each way, and measure the change in the loss.
float finite_difference(const Network& net, const Floats& x, const Floats& target) {
  const NoGrad no_grad;
  constexpr float kEpsilon = 0.01F;
  const auto loss_after = [&](float epsilon) {
    Network perturbed = net;
    perturbed.w2 = net.w2.clone();
    perturbed.w2[0] += epsilon;
    return loss_of(perturbed, x, target).item();
  };
  return (loss_after(kEpsilon) - loss_after(-kEpsilon)) / (2 * kEpsilon);
}

void teach(Lesson& lesson) {
  Rng rng{2};
  const auto x = linspace<float>(-3, 3, kPoints).unsqueeze(1);
  const auto target = sin(x);
  const Network net{randn<float>({1, kUnits}, rng).requires_grad(), randn<float>({kUnits}, rng).requires_grad(),
                    (randn<float>({kUnits, 1}, rng) * 0.3).requires_grad()};

  // Each op has recorded how to pass a gradient to its inputs. backward() runs those records in reverse.
  loss_of(net, x, target).backward();
  const Network by_hand = gradient_by_hand(net, x, target);
  lesson.claim("the engine finds the gradients that we found by hand",
               nearly_equal(net.w1.grad(), by_hand.w1) && nearly_equal(net.b1.grad(), by_hand.b1) &&
                   nearly_equal(net.w2.grad(), by_hand.w2));

  const float exact = by_hand.w2.at({0, 0}), numeric = finite_difference(net, x, target);
  fmt::print("∂loss/∂w2[0] is {:.5f} by the chain rule, and {:.5f} by finite differences\n", exact, numeric);
  lesson.claim("a finite difference gives the same derivative, to 1%",
               std::abs(numeric - exact) < 0.01 * std::abs(exact));

  const auto before = net(x).to_vector();
  for (int step = 0; step < 1000; ++step) {
    for (const Floats& weight : {net.w1, net.b1, net.w2}) weight.zero_grad();  // Otherwise gradients add up.
    const auto loss = loss_of(net, x, target);
    loss.backward();
    if (step % 200 == 0) fmt::print("step {:3}: loss {:.5f}\n", step, loss.item());

    const NoGrad no_grad;  // The update must not be recorded.
    for (const Floats& weight : {net.w1, net.b1, net.w2}) weight -= 0.05 * weight.grad();
  }
  lesson.claim("steps against the gradient fit the sine", loss_of(net, x, target).item() < 0.01);

  const auto curve = [&](const char* name, const std::vector<float>& y) {
    const auto at = x.to_vector();
    return figure::Series{name, {at.begin(), at.end()}, {y.begin(), y.end()}};
  };
  lesson.draw(figure::lines(
      {"Fitting a sine by gradient descent", "x"},
      {curve("sin x", target.to_vector()), curve("After", net(x).to_vector()), curve("Before", before)}));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
