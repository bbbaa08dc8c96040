"""The ops of ops.hpp, in PyTorch, and how to choose arguments for each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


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


def remainder(a, b):
    quotient = a.detach() / off_zero(b).detach()
    off_zero(quotient - quotient.round())
    return a % b


def recurrence(b, a, state, axis):
    states = []
    for factor, term in zip(a.expand(b.shape).unbind(axis), b.unbind(axis), strict=True):
        states.append(state := factor * state + term)
    return torch.stack(states, axis)


def layer_norm(x, weight, bias):
    """The third derivative of PyTorch's own is wrong."""
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 0.1).rsqrt() * weight + bias


def window_attention(q, k, v, window, softcap):
    scores = softcap * (q @ k.mT / math.sqrt(q.size(-1)) / softcap).tanh()
    visible = torch.ones(scores.shape[1:], dtype=torch.bool).tril().triu(1 - window)
    return scores.where(visible, -math.inf).softmax(-1) @ v


def attention(q, k, v, causal):
    with sdpa_kernel(SDPBackend.MATH):  # The others have no second derivative.
        return F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal))


def without_ties(x):
    distinct(x.flatten(), 0)
    return x


def in_pairs(numbers):
    return zip(numbers[::2], numbers[1::2], strict=True)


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


def a_diagonal(g, shape):
    return [], [g.randint(-1, 1), *g.sample(range(len(shape)), 2)]


def an_equation(g, shape):
    """A letter's size is its place in the alphabet. Letters may repeat, and the output may be left implicit."""
    letters = {1: "aA", 2: "bB", 3: "cC", 4: "dD"}
    need(max(shape, default=1) <= 4)
    other = [g.choice([*shape, g.size()]) for _ in range(g.randint(0, 3))]
    hidden = g.choice([0, 0, g.randint(0, len(shape))])
    first, second = ("".join(g.choice(letters[size]) for size in sizes) for sizes in (shape[hidden:], other))
    dots, used = "..." * (hidden > 0), sorted(set(first + second))
    output = g.choice(["", "->" + dots + "".join(g.sample(used, g.randint(0, len(used))))])
    return [other], [ord(symbol) for symbol in f"{dots}{first},{second}{output}"]


def some_rows(g, shape):
    return [], [g.randrange(-shape[0], shape[0]) for _ in range(g.size())]


def rows_to_put(g, shape):
    adds = g.randrange(2)
    rows = some_rows(g, shape)[1] if adds else g.sample(range(shape[0]), g.randint(1, shape[0]))
    return [narrower(g, [len(rows), *shape[1:]])], [adds, *rows]


def places(repeats):
    def choose(g, shape):
        axis = an_axis(g, shape)
        source = [g.randint(1, size) for size in shape]
        pick = g.choices if repeats else g.sample
        lines = [pick(range(shape[axis]), k=source[axis]) for _ in range(math.prod(source) // source[axis])]
        indices = torch.tensor(lines).reshape(torch.empty(source).movedim(axis, -1).shape).movedim(-1, axis)
        return [source], [axis, *indices.flatten().tolist()]

    return choose


def scattering(function):
    return lambda x, source, axis, *indices: function(x, axis, torch.tensor(indices).view(source.shape), source)


def some_counts(g, shape):
    axis = an_axis(g, shape)
    return [], [axis] + [g.randrange(3) for _ in range(shape[axis])]


def a_recurrence(g, shape):
    axis = an_axis(g, shape) % len(shape)
    return [narrower(g, shape), narrower(g, shape[:axis] + shape[axis + 1 :])], [axis]


def a_convolution(axes):
    """The numbers are the strides, the paddings, the dilations and the groups."""

    def choose(g, shape):
        channels = shape[-1 - axes]
        groups = g.choice([count for count in range(1, channels + 1) if channels % count == 0])
        out, kernel = groups * g.randint(1, 2), [g.randint(1, 3) for _ in range(axes)]
        options = [g.randint(low, high) for low, high in ((1, 3), (0, 2), (1, 2)) for _ in range(axes)]
        return [[out, channels // groups, *kernel], [out]], [*options, groups]

    return ranked(axes + 1, axes + 2, choose)


def a_pooling(axes, flags):
    """The numbers are the kernel's sizes, the strides, the paddings and the flags."""

    def choose(g, shape):
        kernel = [g.randint(1, 3) for _ in range(axes)]
        strides, paddings = [g.randint(1, 3) for _ in kernel], [g.randint(0, size // 2) for size in kernel]
        return [], [*kernel, *strides, *paddings, *(g.randrange(2) for _ in range(flags))]

    return ranked(axes + 1, axes + 2, choose)


def some_groups(g, shape):
    return [shape[1:2], shape[1:2]], [g.choice([n for n in range(1, shape[1] + 1) if shape[1] % n == 0])]


a_resizing = ranked(3, 3, lambda g, _: ([], [g.randint(1, 6), g.randint(1, 6), g.randrange(2)]))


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
    "diagonal": Op(ranked(2, 4, a_diagonal), torch.diagonal),
    # PyTorch forbids writes to its own chunks, so this takes the same slice.
    "chunk": Op(
        lambda g, s: ([], [an_axis(g, s), g.size()]),
        lambda x, axis, count: sliced(x, axis, -x.chunk(count, axis)[-1].size(axis), None, 1),
    ),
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
    "layer_norm": Op(ranked(1, 4, lambda g, s: ([s[-1:], s[-1:]], [])), layer_norm),
    "rms_norm": Op(ranked(1, 4, lambda g, s: ([s[-1:]], [])), lambda x, w: F.rms_norm(x, w.shape, w, 0.1)),
    "cross_entropy": Op(
        ranked(2, 2, lambda g, s: ([], [g.randrange(s[1]) for _ in range(s[0])])),
        lambda x, *targets: F.cross_entropy(x, torch.tensor(targets)),
    ),
    "linear_cross_entropy": Op(
        ranked(2, 2, a_head), lambda x, weight, *targets: F.cross_entropy(x @ weight.T, torch.tensor(targets))
    ),
    "attention": Op(ranked(3, 3, lambda g, s: ([s, s], [g.randrange(2)])), attention),
    "window_attention": Op(
        ranked(3, 3, lambda g, s: ([s, [*s[:2], g.size()]], [g.size(), abs(g.number())])), window_attention
    ),
    "einsum": Op(an_equation, lambda a, b, *codes: torch.einsum("".join(map(chr, codes)), a, b)),
    "outer": Op(ranked(1, 1, lambda g, s: ([[g.size()]], [])), torch.outer),
    "index": Op(ranked(1, 4, some_rows), lambda x, *rows: x[torch.tensor(rows)]),
    "index_by_mask": Op(alone, lambda x: x[off_zero(x) > 0]),
    "index_put": Op(
        ranked(1, 4, rows_to_put), lambda x, y, adds, *rows: x.index_put([torch.tensor(rows)], y, bool(adds))
    ),
    "scatter": Op(places(repeats=False), scattering(torch.scatter)),
    "scatter_add": Op(places(repeats=True), scattering(torch.scatter_add)),
    "flip": Op(along, lambda x, axis: x.flip(axis)),
    "roll": Op(lambda g, s: ([], [an_axis(g, s), g.randint(-5, 5)]), lambda x, axis, shift: x.roll(shift, axis)),
    "repeat": Op(
        lambda g, s: ([], [g.randint(1, 2) for _ in range(len(s) + g.randrange(2))]), lambda x, *n: x.repeat(n)
    ),
    "repeat_interleave": Op(some_counts, lambda x, axis, *counts: x.repeat_interleave(torch.tensor(counts), axis)),
    "cumprod": Op(along, torch.cumprod),
    "prod": Op(reduction, lambda x, axis, keep: x.prod(axis, bool(keep))),
    "linear_recurrence": Op(a_recurrence, recurrence),
    "conv1d": Op(a_convolution(1), F.conv1d),
    "conv2d": Op(a_convolution(2), lambda x, weight, bias, *n: F.conv2d(x, weight, bias, *in_pairs(n[:6]), n[6])),
    "max_pool1d": Op(a_pooling(1, 1), lambda x, *n: F.max_pool1d(without_ties(x), *n[:3], 1, bool(n[3]))),
    "max_pool2d": Op(a_pooling(2, 1), lambda x, *n: F.max_pool2d(without_ties(x), *in_pairs(n[:6]), 1, bool(n[6]))),
    "avg_pool2d": Op(a_pooling(2, 2), lambda x, *n: F.avg_pool2d(x, *in_pairs(n[:6]), *map(bool, n[6:]))),
    "nearest": Op(a_resizing, lambda x, *n: F.interpolate(x[None], n[:2])),
    "bilinear": Op(
        a_resizing, lambda x, *n: F.interpolate(x[None], n[:2], mode="bilinear", align_corners=bool(n[2]))
    ),
    "group_norm": Op(
        ranked(2, 4, some_groups), lambda x, w, b, groups: torch.group_norm(x.contiguous(), groups, w, b, 0.1)
    ),
    "smoothed_cross_entropy": Op(
        ranked(2, 2, lambda g, s: ([], [g.randrange(-1, s[1]) for _ in range(s[0])])),
        lambda x, *targets: F.cross_entropy(
            x, torch.tensor(targets), ignore_index=-1, reduction="sum", label_smoothing=0.25
        ),
    ),
    "clamp_min": Op(alone, lambda x: off_zero(x).clamp(min=0)),
    "remainder": Op(broadcast, remainder),
    "soft_cross_entropy": Op(ranked(2, 2, lambda g, s: ([s], [])), F.cross_entropy),
    "kl_div": Op(lambda g, s: ([s], []), lambda x, y: F.kl_div(x, y, reduction="sum", log_target=True)),
}
