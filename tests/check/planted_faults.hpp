#pragma once

#include "support/testing.hpp"

// Mistakes that people make in backward functions, each beside its correct form.
namespace gradus::testing::planted {

using X = Tensor<double>;

/// What a layer of a GPT gives to a planted op. Without `bug`, the op must be right.
struct Given {
  X x;  // [batch, time, dim]
  X w;  // [dim, dim]
  X b;  // [dim]
  bool bug;
};

struct Fault {
  const char* kind;
  const char* op;    // To be blamed
  const char* hint;  // A part of the hint, where one fits
  X (*forward)(const Given&);
};

/// An op of one input that has `value`, and `gradient(dy)` for its backward.
inline X custom(const char* op, const X& x, const X& value, const std::function<X(const X&)>& gradient) {
  return record(op, value.detach(), inputs(x), [gradient](const X& dy, auto dx) { dx += gradient(dy); });
}

/// tanh, whose right gradient goes through `spoil` if there is a bug.
inline X spoilt_tanh(const Given& in, X (*spoil)(const X&)) {
  const X y = tanh(in.x.detach());
  return custom("my_tanh", in.x, y,
                [=](const X& dy) { return in.bug ? spoil(dy * (1 - y * y)) : dy * (1 - y * y); });
}

/// x·wᵀ with these gradients for the rows of x and for w. An undefined one is left out.
inline X product(const Given& in, std::pair<X, X> (*gradients)(const X& dy, const X& x, const X& w, bool bug)) {
  const X x = in.x.detach().flatten(0, 1), w = in.w.detach();
  return record("my_linear", linear(in.x.detach(), w), inputs(in.x, in.w),
                [=, bug = in.bug](const X& dy, auto dx, auto dw) {
                  const auto [of_x, of_w] = gradients(dy.flatten(0, 1), x, w, bug);
                  dx += of_x.reshape(dx.shape());
                  if (of_w.defined()) dw += of_w;
                });
}

inline X add_bias(const Given& in, X (*faulty_sum)(const X& dy)) {
  return record("my_bias", in.x.detach() + in.b.detach(), inputs(in.x, in.b),
                [=, bug = in.bug](const X& dy, auto dx, auto db) {
                  dx += dy;
                  db += bug ? faulty_sum(dy) : sum(dy, {0, 1});
                });
}

inline X zeroed(const X& whole, const X& part) {
  part.fill_(0);
  return whole;
}

inline std::vector<Fault> faults() {
  return {
      {"a scale error of 1%", "my_tanh", "1.01 times",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return g * 1.01; }); }},
      {"a wrong sign", "my_tanh", "wrong sign",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return -g; }); }},
      {"a fault in the last row only", "my_tanh", "only the last row",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return zeroed(g, g[-1][-1]); }); }},
      {"a vector loop without its tail", "my_tanh", "only the last column",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return zeroed(g, g.select(-1, -1)); }); }},
      {"one wrong element", "my_tanh", "only element 77",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return zeroed(g, g.flatten()[77]); }); }},
      {"a skipped sequence", "my_tanh", "last slice along axis 0",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return zeroed(g, g[1]); }); }},
      {"a gradient rounded to bf16", "my_tanh", "",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return cast<double>(cast<bf16>(g)); }); }},
      {"a clipped gradient", "my_tanh", "",
       [](const Given& in) { return spoilt_tanh(in, [](const X& g) { return clamp(g, -0.002, 0.002); }); }},
      {"an index that is off by one", "my_tanh", "",
       [](const Given& in) {
         return spoilt_tanh(in, [](const X& g) { return cat({g.slice(1, 1, g.size(1)), g.slice(1, 0, 1)}, 1); });
       }},
      {"a missing broadcast sum", "my_bias", "broadcast",
       [](const Given& in) { return add_bias(in, [](const X& dy) { return dy[0][0].clone(); }); }},
      {"a gradient of the result's shape", "my_bias", "its input's shape",
       [](const Given& in) { return add_bias(in, [](const X& dy) { return dy; }); }},
      {"a mean in place of a sum", "my_bias", "0.0833333 times",
       [](const Given& in) { return add_bias(in, [](const X& dy) {
                               return mean(dy, {0, 1});
                             }); }},
      {"an overwrite in place of an add", "my_double", "not accumulated",
       [](const Given& in) {
         return in.x * record("my_double", in.x.detach() * 2, inputs(in.x), [bug = in.bug](const X& dy, auto dx) {
                  const X sums = dx.accumulator();
                  sums.copy_(bug ? dy * 2 : sums + dy * 2);
                });
       }},
      {"a stray detach", "mul", "stray detach",
       [](const Given& in) { return tanh(in.x) * (in.bug ? in.x.detach() : in.x); }},
      {"a detach before a whole branch", "tanh", "stray detach",
       [](const Given& in) { return silu(tanh(in.bug ? in.x.detach() : in.x)); }},
      {"a detached parameter", "linear", "mlp.w)",
       [](const Given& in) { return linear(in.x, in.bug ? in.w.detach() : in.w); }},
      {"a stray NoGrad", "tanh", "NoGrad",
       [](const Given& in) {
         const GradMode mode(is_grad_enabled() && !in.bug);
         return tanh(in.x);
       }},
      {"a transposed gradient", "my_linear", "transposed",
       [](const Given& in) {
         return product(in, [](const X& dy, const X& x, const X& w, bool bug) {
           return std::pair{matmul(dy, w), bug ? matmul(x.transpose(), dy) : matmul(dy.transpose(), x)};
         });
       }},
      {"a transposed operand", "my_linear", "",
       [](const Given& in) {
         return product(in, [](const X& dy, const X& x, const X& w, bool bug) {
           return std::pair{matmul(dy, bug ? w.transpose() : w), matmul(dy.transpose(), x)};
         });
       }},
      {"a forgotten input", "my_linear", "missing",
       [](const Given& in) {
         return product(in, [](const X& dy, const X& x, const X& w, bool bug) {
           return std::pair{matmul(dy, w), bug ? X{} : matmul(dy.transpose(), x)};
         });
       }},
      {"swapped operands", "my_mul", "",
       [](const Given& in) {
         const X other = tanh(in.x), a = in.x.detach(), b = other.detach();
         return record("my_mul", a * b, inputs(in.x, other), [=, bug = in.bug](const X& dy, auto da, auto db) {
           da += dy * (bug ? a : b);
           db += dy * (bug ? b : a);
         });
       }},
      {"a forgotten chain rule", "my_sin", "",
       [](const Given& in) {
         return custom("my_sin", in.x, sin(in.x.detach()),
                       [in](const X& dy) { return in.bug ? cos(in.x) : dy * cos(in.x); });
       }},
      {"a derivative taken at the result", "my_sin", "",
       [](const Given& in) {
         return custom("my_sin", in.x, sin(in.x.detach()),
                       [in](const X& dy) { return dy * cos(in.bug ? sin(in.x) : in.x); });
       }},
      {"a forgotten derivative", "my_sin", "unchanged",
       [](const Given& in) {
         return custom("my_sin", in.x, sin(in.x.detach()),
                       [in](const X& dy) { return in.bug ? dy : dy * cos(in.x); });
       }},
      {"the derivative of an approximation", "my_gelu", "",
       [](const Given& in) {
         using detail::UnaryBackward;
         return custom("my_gelu", in.x, unary<Gelu>("gelu", in.x.detach()), [in](const X& dy) {
           return in.bug ? detail::map<double>("", UnaryBackward<GeluTanh>{}, dy, in.x)
                         : detail::map<double>("", UnaryBackward<Gelu>{}, dy, in.x);
         });
       }},
      {"a softmax without its cross terms", "my_softmax", "",
       [](const Given& in) {
         const X y = softmax(in.x.detach());
         return custom("my_softmax", in.x, y,
                       [=](const X& dy) { return y * (dy - (in.bug ? dy * y : sum(dy * y, -1, true))); });
       }},
      {"a norm that takes its scale for a constant", "my_norm", "",
       [](const Given& in) {
         const X x = in.x + in.b, scale = rsqrt(mean(square(x.detach()), -1, true)), y = x.detach() * scale;
         return custom("my_norm", x, y,
                       [=](const X& dy) { return scale * (in.bug ? dy : dy - y * mean(dy * y, -1, true)); });
       }},
      {"a dropout mask that is drawn again", "my_dropout", "",
       [](const Given& in) {
         const auto drop = [](const X& x, std::uint64_t seed) { return dropout(x, 0.25, DeviceRng<>(Rng{seed})); };
         return custom("my_dropout", in.x, drop(in.x.detach(), 0),
                       [=](const X& dy) { return drop(dy, in.bug ? 1 : 0); });
       }},
      {"a rotation that is not undone", "my_rope", "",
       [](const Given& in) {
         const X angles = rope_table<double>(in.x.size(1), in.x.size(2));
         const auto turn = [](const X& x, const X& table) { return rope(x.unsqueeze(2), table).squeeze(2); };
         const X back = angles * tensor<double>({2, 1}, {1, in.bug ? 1.0 : -1.0});
         return custom("my_rope", in.x, turn(in.x.detach(), angles), [=](const X& dy) { return turn(dy, back); });
       }},
      {"a repeated index that counts once", "my_lookup", "only row 3",
       [](const Given& in) {
         const auto rows = tensor<Index>({3, 5, 3, 0, 3, 7});
         return in.x * custom("my_lookup", in.w, index_select(in.w.detach(), 0, rows), [=](const X& dy) {
                  X grad = zeros_like(in.w);
                  for (Index i = 0; i < rows.numel(); ++i)
                    grad[rows.at({i})].copy_(in.bug ? dy[i] : dy[i] + grad[rows.at({i})]);
                  return grad;
                });
       }},
      {"zero times infinity", "my_power", "not finite",
       [](const Given& in) {
         const X x = in.x * cast<double>(in.x > 0), y = x.detach() * x.detach();
         return custom("my_power", x, y, [=](const X& dy) { return dy * 2 * (in.bug ? y * (1 / x) : x); });
       }},
      {"a saved tensor that is reused as a buffer", "my_square", "changed in place",
       [](const Given& in) {
         const X copy = in.x.detach().clone();
         X y =
             custom("my_square", in.x, copy * copy, [saved = Saved(copy)](const X& dy) { return dy * 2 * *saved; });
         if (in.bug) copy.fill_(0);
         return y;
       }},
  };
}

}  // namespace gradus::testing::planted
