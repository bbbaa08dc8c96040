#pragma once

// Elementwise losses. They are computed and returned in the wide type.

#include "gradus/ops/activation.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {

enum class Reduce { kMean, kSum, kNone };

namespace detail {

struct SquaredError {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x, R y) {
    return (x - y) * (x - y);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R x, R y) {
    return R(2) * (x - y);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R x, R y) {
    return R(2) * (y - x);
  }
};

/// -(y·ln p + (1 - y)·ln(1 - p)). As in PyTorch, the logarithms are clamped at -100, so that 0 and 1 give finite
/// results.
struct BinaryCrossEntropy {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R p, R y) {
    return (y - R(1)) * clamp_log(log1p(-p)) - y * clamp_log(log(p));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R p, R y) {
    return (p - y) / maximum(p * (R(1) - p), R(1e-12));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R p, R /*y*/) {
    return clamp_log(log1p(-p)) - clamp_log(log(p));
  }

 private:
  template <Real R>
  GRADUS_HOST_DEVICE static R clamp_log(R logarithm) {
    return maximum(logarithm, R(-100));
  }
};

/// The same for p = σ(x).
struct LogisticLoss {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x, R y) {
    return x * (indicator<R>(x > R(0)) - y) + Softplus::value(-abs(x));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R x, R y) {
    return sigmoid(x) - y;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R x, R /*y*/) {
    return -x;
  }
};

/// y·(ln y - x), and 0·x where y is 0.
struct KlDivergence {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x, R y) {
    return select(y == R(0), R(0), y * log(y)) - y * x;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R /*x*/, R y) {
    return -y;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R x, R y) {
    return log(flushed(y)) + R(1) - x;
  }
};

template <Floating T, Device D>
Tensor<T, D> reduced(const Tensor<T, D>& losses, Reduce reduce) {
  if (reduce == Reduce::kNone) return losses;
  return reduce == Reduce::kSum ? sum(losses) : mean(losses);
}

/// Broadcasting [n, 1] against [n] would silently give a wrong loss.
inline void require_target_shape(const char* op, const Shape& input, const Shape& target) {
  require(input == target, op, "the input and the target must have one shape; got {} and {}", input, target);
}

template <class Loss, Floating T, Device D>
Tensor<Wide<T>, D> elementwise_loss(const char* op, const Tensor<T, D>& x, const Tensor<T, D>& target,
                                    Reduce reduce) {
  require_target_shape(op, x.shape(), target.shape());
  return reduced(binary<Loss>(op, cast<Wide<T>>(x), cast<Wide<T>>(target)), reduce);
}

}  // namespace detail

template <Floating T, Device D>
Tensor<Wide<T>, D> mse_loss(const Tensor<T, D>& x, const Tensor<T, D>& target, Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::SquaredError>("mse_loss", x, target, reduce);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> binary_cross_entropy(const Tensor<T, D>& probabilities, const Tensor<T, D>& target,
                                        Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::BinaryCrossEntropy>("binary_cross_entropy", probabilities, target,
                                                              reduce);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> binary_cross_entropy_with_logits(const Tensor<T, D>& logits, const Tensor<T, D>& target,
                                                    Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::LogisticLoss>("binary_cross_entropy_with_logits", logits, target, reduce);
}

struct KlDivOptions {
  Reduce reduce = Reduce::kMean;  ///< Over all elements, as in PyTorch
  bool log_target = false;
  /// The sum over the size of axis 0, in place of the mean. That is the KL divergence proper.
  bool batchmean = false;
};

/// target·(ln target - x), where x holds log-probabilities.
template <Floating T, Device D>
Tensor<Wide<T>, D> kl_div(const Tensor<T, D>& x, const Tensor<T, D>& target, KlDivOptions options = {}) {
  using namespace detail;
  require(!options.batchmean || options.reduce == Reduce::kMean, "kl_div",
          "batchmean and reduce exclude each other");
  require_target_shape("kl_div", x.shape(), target.shape());
  const auto log_p = cast<Wide<T>>(x), y = cast<Wide<T>>(target);
  const auto loss = reduced(options.log_target ? exp(y) * (y - log_p) : binary<KlDivergence>("kl_div", log_p, y),
                            options.batchmean ? Reduce::kSum : options.reduce);
  return options.batchmean && x.rank() > 0 ? loss / x.size(0) : loss;
}

}  // namespace gradus
