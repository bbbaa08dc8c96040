"""The ops of ops.hpp, in PyTorch, and how to choose arguments for each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F


class Unsuitable(Exception):
    """The statement would compare nothing: rounding decides its result, or the manual lists it as a difference."""


def need(condition):
    if not condition:
        raise Unsuitable


def off_zero(x):
    """At a kink or a pole, the last bit would decide the gradient."""
    need(x.detach().abs().min() > 0.01)
    return x


def positive(x):
    need(x.detach().min() > 0.01)
    return x


def distinct(x, axis):
    if x.shape[axis] > 1:
        off_zero(x.detach().sort(axis).values.diff(dim=axis))
    return x


def maximum(a, b):
    off_zero(a - b)
    return torch.maximum(a, b)


def sliced(x, axis, start, stop, step):
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, stop, step),)]


# A chooser gets the generator and the first operand's shape. It returns the other operands' shapes and the numbers.


def alone(g, shape):
    return [], []


def an_axis(g, shape):
    need(shape)
    return g.randrange(-len(shape), len(shape))


def along(g, shape):
    return [], [an_axis(g, shape)]


def reduction(g, shape):
    return [], [an_axis(g, shape), g.randrange(2)]


def narrower(g, shape):
    """A shape that broadcasts to this one."""
    if g.random() < 0.5:
        return shape
    return [size if g.random() < 0.7 else 1 for size in shape[g.randint(0, len(shape)) :]]


def wider(g, shape):
    return [g.size() for _ in range(g.randrange(2))] + [g.size() if size == 1 else size for size in shape]


def broadcast(g, shape):
    return [narrower(g, wider(g, shape) if g.random() < 0.3 else shape)], []


def a_position(g, shape):
    axis = an_axis(g, shape)
    return [], [axis, g.randrange(-shape[axis], shape[axis])]


def a_slice(g, shape):
    axis = an_axis(g, shape)
    start = g.randrange(shape[axis])
    stop = g.randint(start + 1, shape[axis] + 1)
    return [], [axis, start - g.choice([0, shape[axis]]), stop, g.choice([1, 1, 2])]


def a_reshape(g, shape):
    count = math.prod(shape)
    first = g.choice([size for size in range(1, count + 1) if count % size == 0])
    return [], g.choice([[-1], [first, -1], [first, 1, count // first]])


def ranked(low, high, chooser):
    def choose(g, shape):
        need(low <= len(shape) <= high)
        return chooser(g, shape)

    return choose


def a_product(g, shape):
    return [g.choice([[shape[-1]], [shape[-1], g.size()], [*narrower(g, shape[:-2]), shape[-1], g.size()]])], []


def a_layer(g, shape):
    out = g.size()
    return [[out, shape[-1]], [out], [*shape[:-1], out]], []


def some_indices(g, shape):
    axis = an_axis(g, shape)
    return [], [axis] + [g.randrange(shape[axis]) for _ in range(g.size())]


def a_head(g, shape):
    classes = g.size()
    return [[classes, shape[1]]], [g.randrange(classes) for _ in range(shape[0])]


class Op(NamedTuple):
    choose: Callable
    run: Callable  # Of the operands, then the numbers


# These may return their operand's memory.
VIEWS = {
    "alias": Op(alone, lambda x: x),
    "detach": Op(alone, torch.detach),
    "select": Op(a_position, torch.select),
    "slice": Op(a_slice, sliced),
    "transpose": Op(lambda g, s: ([], [an_axis(g, s), an_axis(g, s)]), torch.transpose),
    "permute": Op(lambda g, s: ([], g.sample(range(len(s)), len(s))), lambda x, *order: x.permute(order)),
    "unsqueeze": Op(lambda g, s: ([], [g.randint(0, len(s))]), torch.unsqueeze),
    "squeeze": Op(along, torch.squeeze),
    "broadcast_to": Op(lambda g, s: ([], wider(g, s)), lambda x, *shape: x.expand(shape)),
    "reshape": Op(a_reshape, lambda x, *shape: x.reshape(shape)),
    "flatten": Op(alone, lambda x: x.reshape(-1)),
    "contiguous": Op(alone, lambda x: x.contiguous()),
}

OPS = {
    "clone": Op(alone, torch.clone),
    "neg": Op(alone, torch.neg),
    "affine": Op(lambda g, s: ([], [g.choice([1, g.number()]), g.number()]), lambda x, a, b: x * a + b),
    "square": Op(alone, torch.square),
    "exp": Op(alone, torch.exp),
    "log": Op(alone, lambda x: positive(x).log()),
    "sqrt": Op(alone, lambda x: positive(x).sqrt()),
    "sin": Op(alone, torch.sin),
    "tanh": Op(alone, torch.tanh),
    "sigmoid": Op(alone, torch.sigmoid),
    "silu": Op(alone, F.silu),
    "gelu": Op(alone, F.gelu),
    "relu": Op(alone, lambda x: off_zero(x).relu()),
    "abs": Op(alone, lambda x: off_zero(x).abs()),
    "tril": Op(ranked(2, 4, alone), torch.tril),
    "pad": Op(ranked(1, 4, lambda g, s: ([], [g.randint(0, 1), g.randint(-1, 1)])), lambda x, *by: F.pad(x, by)),
    "add": Op(broadcast, torch.add),
    "sub": Op(broadcast, torch.sub),
    "mul": Op(broadcast, torch.mul),
    "div": Op(broadcast, lambda a, b: a / off_zero(b)),
    "maximum": Op(broadcast, maximum),
    "where": Op(broadcast, lambda a, b: torch.where(off_zero(a) > 0, a, b)),
    "own_product": Op(broadcast, torch.mul),
    "mse_loss": Op(lambda g, s: ([s], []), F.mse_loss),
    "cat": Op(lambda g, s: ([s, s], [an_axis(g, s)]), lambda a, b, c, axis: torch.cat([a, b, c], axis)),
    "stack": Op(lambda g, s: ([s], [g.randint(0, len(s))]), lambda a, b, axis: torch.stack([a, b], axis)),
    "matmul": Op(ranked(1, 4, a_product), torch.matmul),
    "linear": Op(ranked(1, 4, a_layer), lambda x, weight, bias, residual: F.linear(x, weight, bias) + residual),
    "total": Op(alone, torch.sum),
    "sum": Op(reduction, lambda x, axis, keep: x.sum(axis, bool(keep))),
    "mean": Op(reduction, lambda x, axis, keep: x.mean(axis, bool(keep))),
    "max": Op(reduction, lambda x, axis, keep: distinct(x, axis).amax(axis, bool(keep))),
    "logsumexp": Op(reduction, lambda x, axis, keep: x.logsumexp(axis, bool(keep))),
    "var": Op(along, lambda x, axis: x.var(axis, correction=0)),
    "cumsum": Op(along, torch.cumsum),
    "sort": Op(along, lambda x, axis: distinct(x, axis).sort(axis).values),
    "softmax": Op(along, torch.softmax),
    "log_softmax": Op(along, torch.log_softmax),
    "index_select": Op(some_indices, lambda x, axis, *indices: x.index_select(axis, torch.tensor(indices))),
    "layer_norm": Op(
        ranked(1, 4, lambda g, s: ([s[-1:], s[-1:]], [])), lambda x, w, b: F.layer_norm(x, w.shape, w, b, 0.1)
    ),
    "rms_norm": Op(ranked(1, 4, lambda g, s: ([s[-1:]], [])), lambda x, w: F.rms_norm(x, w.shape, w, 0.1)),
    "cross_entropy": Op(
        ranked(2, 2, lambda g, s: ([], [g.randrange(s[1]) for _ in range(s[0])])),
        lambda x, *targets: F.cross_entropy(x, torch.tensor(targets)),
    ),
    "linear_cross_entropy": Op(
        ranked(2, 2, a_head), lambda x, weight, *targets: F.cross_entropy(x @ weight.T, torch.tensor(targets))
    ),
    "attention": Op(
        ranked(3, 3, lambda g, s: ([s, s], [g.randrange(2)])),
        lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal)),
    ),
}
