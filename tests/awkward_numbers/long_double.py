"""The ops that PyTorch gets wrong in double too, in long double, whose range holds the square of any double.

Each function takes the inputs and the incoming gradient, and returns the output and the inputs' gradients.
"""

import numpy as np

assert np.finfo(np.longdouble).maxexp > 4096, "this oracle needs a long double with a wider range than double"


def sigmoid_of(x):
    return 1 / (1 + np.exp(-x))


def sigmoid(x, dy):
    """PyTorch's gradient is y·(1 - y), which is 0 as soon as y rounds to 1."""
    return sigmoid_of(x), dy * sigmoid_of(x) * sigmoid_of(-x)


def expm1(x, dy):
    """PyTorch's gradient is y + 1, which is 0 as soon as y rounds to -1."""
    return np.expm1(x), dy * np.exp(x)


def gelu_tanh(x, dy):
    """PyTorch's gradient is NaN once x² overflows."""
    factor = np.sqrt(8 / np.longdouble(np.pi))
    u = factor * (x + 0.044715 * x**3)
    return x * sigmoid_of(u), dy * sigmoid_of(u) * (1 + x * sigmoid_of(-u) * factor * (1 + 3 * 0.044715 * x**2))


def binary_cross_entropy(p, y, dy):
    """PyTorch stops the logarithms at -100 in the loss, but not in the target's gradient."""
    log_p, log_q = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    return (y - 1) * log_q - y * log_p, dy * (p - y) / np.maximum(p * (1 - p), 1e-12), dy * (log_q - log_p)


def logistic_loss(x, y, dy):
    """PyTorch's (1 - y)·x loses a small y."""
    return x * ((x > 0) - y) + np.log1p(np.exp(-abs(x))), dy * (sigmoid_of(x) - y), dy * -x


def fmod(divisor):
    """PyTorch gives NaN when the quotient overflows."""
    return lambda x, dy: (np.fmod(x, divisor), dy)


def centred(x, axes=-1):
    return x - x.mean(axes, keepdims=True)


def variance(axes, correction, is_root=False):
    def oracle(x, dy):
        d = centred(x, axes)
        squares = (d * d).sum(axes, keepdims=True)
        divisor = x.size // squares.size - correction
        y = np.sqrt(squares / divisor) if is_root else squares / divisor
        derivative = np.where(y == 0, 0, d / y) if is_root else 2 * d
        return y.reshape(dy.shape), dy.reshape(y.shape) * derivative / divisor

    return oracle


def vector_norm(p, axes):
    def oracle(x, dy):
        y = (abs(x) ** p).sum(axes, keepdims=True) ** (1 / np.longdouble(p))
        derivative = np.where((x == 0) | (y == 0), 0, np.sign(x) * (abs(x) / y) ** (p - 1))
        return y.reshape(dy.shape), dy.reshape(y.shape) * derivative

    return oracle


def normalisation(centres, eps):
    def oracle(x, *rest):
        *parameters, dy = rest
        weight, bias = [*parameters, *(1, 0)[len(parameters) :]]
        d = centred(x) if centres else x
        deviation = np.sqrt((d * d).mean(-1, keepdims=True) + eps)
        unit, g = d / deviation, dy * weight
        dx = ((centred(g) if centres else g) - unit * (g * unit).mean(-1, keepdims=True)) / deviation
        rows = tuple(range(x.ndim - 1))
        return unit * weight + bias, dx, *((dy * unit).sum(rows), dy.sum(rows))[: len(parameters)]

    return oracle


def qk_norm(qkv, q_weight, k_weight, dy):
    norm = normalisation(False, 0.1)
    q, dq, dq_weight = norm(qkv[:, :1], q_weight, dy[:, :1])
    k, dk, dk_weight = norm(qkv[:, 1:3], k_weight, dy[:, 1:3])
    return np.concatenate([q, k, qkv[:, 3:]], 1), np.concatenate([dq, dk, dy[:, 3:]], 1), dq_weight, dk_weight


def mean_and_deviation(x, dy):
    d = centred(x)
    deviation = np.sqrt((d * d).mean(-1, keepdims=True) + 1e-5)
    y = np.concatenate([x.mean(-1, keepdims=True), deviation], -1)
    return y, (dy[..., :1] + dy[..., 1:] * d / deviation) / x.shape[-1]


def logsumexp(axes):
    """PyTorch's gradient is e^(x - y), in which a large y has lost the sum."""

    def oracle(x, dy):
        top = x.max(axes, keepdims=True)
        powers = np.exp(x - top)
        total = powers.sum(axes, keepdims=True)
        return top + np.log(total), dy * powers / total

    return oracle
