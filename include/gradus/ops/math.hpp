#pragma once

// Elementwise mathematics. The step functions sign, floor, ceil and round have no gradient.

#include "gradus/ops/support/elementwise.hpp"

namespace gradus {
namespace detail {

struct Sign {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return indicator<R>(x > R(0)) - indicator<R>(x < R(0));
  }
};

struct Abs {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return abs(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return Sign::value(x);
  }
};

struct Square {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return x * x;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(2) * x;
  }
};

struct Sqrt {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return sqrt(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(0.5) / sqrt(x);
  }
};

struct Rsqrt {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return R(1) / sqrt(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(-0.5) / (abs(x) * sqrt(x));
  }
};

struct Reciprocal {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return R(1) / x;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(-1) / (x * x);
  }
};

struct Exp {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return exp(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return exp(x);
  }
};

struct Expm1 {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return expm1(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return exp(x);
  }
};

struct Log {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return log(flushed(x));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(1) / x;
  }
};

struct Log1p {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return log1p(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(1) / (R(1) + x);
  }
};

struct Sin {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return sin(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return cos(x);
  }
};

struct Cos {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return cos(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return -sin(x);
  }
};

struct Tan {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return tan(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(1) / (cos(x) * cos(x));
  }
};

struct Tanh {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return tanh(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(1) - tanh(x) * tanh(x);
  }
};

struct Erf {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return erf(x);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(1.1283791670955126) * exp(-x * x);
  }
};

struct Floor {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return floor(x);
  }
};

struct Ceil {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return ceil(x);
  }
};

/// Halves go to the even neighbour.
struct Round {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return rint(x);
  }
};

}  // namespace detail

template <Numeric T, Device D>
Tensor<T, D> sign(const Tensor<T, D>& x) {
  return unary<detail::Sign>("sign", x);
}

template <Numeric T, Device D>
Tensor<T, D> abs(const Tensor<T, D>& x) {
  return unary<detail::Abs>("abs", x);
}

template <Numeric T, Device D>
Tensor<T, D> square(const Tensor<T, D>& x) {
  return unary<detail::Square>("square", x);
}

template <Floating T, Device D>
Tensor<T, D> sqrt(const Tensor<T, D>& x) {
  return unary<detail::Sqrt>("sqrt", x);
}

template <Floating T, Device D>
Tensor<T, D> rsqrt(const Tensor<T, D>& x) {
  return unary<detail::Rsqrt>("rsqrt", x);
}

template <Floating T, Device D>
Tensor<T, D> reciprocal(const Tensor<T, D>& x) {
  return unary<detail::Reciprocal>("reciprocal", x);
}

template <Floating T, Device D>
Tensor<T, D> exp(const Tensor<T, D>& x) {
  return unary<detail::Exp>("exp", x);
}

template <Floating T, Device D>
Tensor<T, D> expm1(const Tensor<T, D>& x) {
  return unary<detail::Expm1>("expm1", x);
}

template <Floating T, Device D>
Tensor<T, D> log(const Tensor<T, D>& x) {
  return unary<detail::Log>("log", x);
}

template <Floating T, Device D>
Tensor<T, D> log1p(const Tensor<T, D>& x) {
  return unary<detail::Log1p>("log1p", x);
}

template <Floating T, Device D>
Tensor<T, D> sin(const Tensor<T, D>& x) {
  return unary<detail::Sin>("sin", x);
}

template <Floating T, Device D>
Tensor<T, D> cos(const Tensor<T, D>& x) {
  return unary<detail::Cos>("cos", x);
}

template <Floating T, Device D>
Tensor<T, D> tan(const Tensor<T, D>& x) {
  return unary<detail::Tan>("tan", x);
}

template <Floating T, Device D>
Tensor<T, D> tanh(const Tensor<T, D>& x) {
  return unary<detail::Tanh>("tanh", x);
}

template <Floating T, Device D>
Tensor<T, D> erf(const Tensor<T, D>& x) {
  return unary<detail::Erf>("erf", x);
}

template <Floating T, Device D>
Tensor<T, D> floor(const Tensor<T, D>& x) {
  return unary<detail::Floor>("floor", x);
}

template <Floating T, Device D>
Tensor<T, D> ceil(const Tensor<T, D>& x) {
  return unary<detail::Ceil>("ceil", x);
}

template <Floating T, Device D>
Tensor<T, D> round(const Tensor<T, D>& x) {
  return unary<detail::Round>("round", x);
}

}  // namespace gradus
