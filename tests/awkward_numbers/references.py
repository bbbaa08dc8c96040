"""Each line of the op table in PyTorch. `x` holds the inputs, and draws what the C++ line draws."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import long_double
import numpy as np
import torch
import torch.nn.functional as F
from scenarios import Reach
from torch.nn.attention import SDPBackend, sdpa_kernel


class Arguments(list):
    def __init__(self, tensors, runner, dtype):
        super().__init__(tensors)
        self.runner, self.dtype = runner, dtype

    def indices(self, pattern, limit):
        return torch.from_numpy(self.runner.indices(pattern, limit))

    def distinct(self, pattern, limit):
        return torch.from_numpy(self.runner.distinct(pattern, limit))

    def flags(self, pattern):
        return self.indices(pattern, 3) != 0

    def number(self, value):
        """A constant, as the op holds it."""
        return torch.tensor(value, dtype=self.dtype.wide).item()

    def dropout(self, values, probability):
        kept = torch.from_numpy(self.runner.kept_by_dropout(values.shape, probability))
        return values * (kept.to(values.dtype) / (1 - float(np.float32(probability))))


@dataclass
class Reference:
    pytorch: Callable
    is_elementwise: bool = False
    reach: Reach = Reach.HUGE
    # Where PyTorch is wrong in double too: other ops of PyTorch, or a function of long_double.py.
    rewritten: Callable | None = None
    extended: Callable | None = None
    # From the sizes of the inputs and the incoming gradient: the size of the terms that cancel in each result.
    cancels: Callable | None = None
    takes_probabilities: bool = False  # PyTorch refuses all else.
    rounds_exponent: bool = False  # The b - 1 in the gradient of a^b is rounded to the op's type, in PyTorch too.
    orders_zeros: bool = False  # It chooses between 0 and -0, which are equal.


REFERENCES = {}


def add(table, **options):
    for name, entry in table.items():
        function, own = entry if isinstance(entry, tuple) else (entry, {})
        REFERENCES[name] = Reference(function, **(options | own))


def of_first(*functions):
    return {function.__name__: lambda x, function=function: function(x[0]) for function in functions}


TIES = {"orders_zeros": True}
# 1 - tanh², 1 - softmax and 1 + erf lose their tails, in PyTorch too.
SATURATES = {"cancels": lambda x, dy: (0, dy)}
GATES = {"cancels": lambda x, dy: (np.minimum(x, 40), dy * np.clip(x, 1, 40))}

add(
    of_first(torch.abs, torch.square, torch.exp, torch.sin, torch.cos, torch.erf, torch.sqrt)
    | of_first(torch.rsqrt, torch.reciprocal, torch.log, torch.log1p, torch.tan, torch.neg)
    | of_first(torch.sign, torch.floor, torch.ceil, torch.round)
    | {
        "tanh": (lambda x: torch.tanh(x[0]), SATURATES),
        "expm1": (lambda x: torch.expm1(x[0]), {"extended": long_double.expm1}),
        "sigmoid": (lambda x: torch.sigmoid(x[0]), {"extended": long_double.sigmoid}),
        "softplus": lambda x: F.softplus(x[0], threshold=40),
        "relu": (lambda x: F.relu(x[0]), TIES),
        "relu2": lambda x: F.relu(x[0]).square(),
        "silu": (lambda x: F.silu(x[0]), GATES),
        "gelu": (lambda x: F.gelu(x[0]), GATES),
        "gelu_tanh": (lambda x: F.gelu(x[0], approximate="tanh"), GATES | {"extended": long_double.gelu_tanh}),
        "leaky_relu": lambda x: F.leaky_relu(x[0], 0.2),
        "elu": lambda x: F.elu(x[0], 0.7),
        "clamp": lambda x: x[0].clamp(*x.dtype.rounded([-0.3, 0.7])),
        "clamp_min": lambda x: x[0].clamp(min=x.dtype.rounded(-0.3).item()),
        "clamp_max": lambda x: x[0].clamp(max=x.dtype.rounded(0.7).item()),
        "floor_divide": lambda x: x[0].floor_divide(x[1]),
        "trunc_divide": lambda x: x[0].div(0.375, rounding_mode="trunc"),
        "fmod": (lambda x: x[0].fmod(0.3751220703125), {"extended": long_double.fmod(0.3751220703125)}),
        "kl_div, log target": (
            lambda x: F.kl_div(*x, reduction="none", log_target=True),
            {"cancels": lambda x, y, dy: (0, 0, dy * np.exp(np.minimum(y, 2)))},
        ),
        "add": lambda x: x[0] + x[1],
        "add, number": lambda x: 2 + x[0],
        "sub": lambda x: x[0] - x[1],
        "sub, number": lambda x: x[0] - 2,
        "sub, from a number": lambda x: 2 - x[0],
        "mul": lambda x: x[0] * x[1],
        "mul, by itself": lambda x: x[0] * x[0],
        "mul, number": lambda x: 3 * x[0],
        "div": lambda x: x[0] / x[1],
        "div, by a number": lambda x: x[0] / 3,
        "div, of a number": lambda x: torch.full_like(x[0], 3) / x[0],
        "pow": (lambda x: x[0] ** x[1], {"rounds_exponent": True}),
        "pow, number as exponent": lambda x: x[0] ** 3,
        "pow, number as base": lambda x: 1.5 ** x[0],
        "maximum": (lambda x: torch.maximum(x[0], x[1]), TIES),
        "minimum": (lambda x: torch.minimum(x[0], x[1]), TIES),
        "maximum, number": lambda x: torch.maximum(x[0], torch.full_like(x[0], x.number(0.3))),
        "cast": lambda x: x[0].double().to(x[0].dtype),
        "dropout": lambda x: x.dropout(x[0], 0.3),
        "less, greater": lambda x: (x[0] < x[1]) | (x[0] > 1),
        "at most, at least": lambda x: (x[0] <= x[1]) & (x[0] >= -1),
        "equal, unequal": lambda x: (x[0].round() == x[1].round()) & (x[0].floor() != 0),
        "isnan, isfinite": lambda x: x[0].log().isfinite() & ~(x[0] - 1).log().isnan(),
        "binary_cross_entropy": (
            lambda x: F.binary_cross_entropy(*x, reduction="none"),
            {
                "takes_probabilities": True,
                "extended": long_double.binary_cross_entropy,
                "cancels": lambda p, y, dy: (0, 0, dy),
            },
        ),
        "binary_cross_entropy_with_logits, each": (
            lambda x: F.binary_cross_entropy_with_logits(x[0], x[1], reduction="none"),
            {
                "extended": long_double.logistic_loss,
                "cancels": lambda x, y, dy: (np.minimum(x * y, 1), dy * np.maximum(y, 1), 0),
            },
        ),
    },
    is_elementwise=True,
)


def stable_top(values, count):
    return values.sort(dim=-1, descending=True, stable=True).values[..., :count]


add(
    of_first(torch.clone)
    | {
        "where": lambda x: torch.where(x.flags("b w"), x[0], x[1]),
        "masked_fill": lambda x: x[0].masked_fill(x.flags("w"), 2),
        "tril": lambda x: x[0].tril(-1),
        "triu": lambda x: x[0].triu(1),
        "contiguous": lambda x: x[0].mT.contiguous(),
        "reshape": lambda x: x[0].reshape(2 * len(x[0]), -1),
        "flatten": lambda x: x[0].flatten(1),
        "unsqueeze": lambda x: x[0].unsqueeze(1),
        "squeeze": lambda x: x[0].squeeze(1),
        "permute": lambda x: x[0].permute(2, 0, 1),
        "transpose": lambda x: x[0].transpose(0, 1),
        "slice": lambda x: x[0][:, 2:-1:3],
        "select": lambda x: x[0].select(1, -2),
        "broadcast_to": lambda x: x[0].broadcast_to(x.flags("b a w").shape),
        "cat": lambda x: torch.cat([x[0], x[1], x[0]]),
        "cat, last axis": lambda x: torch.cat([x[0], x[1]], -1),
        "cat_view": lambda x: torch.cat(x[0].chunk(2)),
        "stack": lambda x: torch.stack([x[0], x[1]], 1),
        "pad": lambda x: F.pad(x[0], [2, 1, -1, 3], value=0.5),
        "flip": lambda x: x[0].flip(0, -1),
        "roll": lambda x: x[0].roll((-1, 9), (0, 1)),
        "repeat": lambda x: x[0].repeat(2, 1, 3),
        "repeat_interleave": lambda x: x[0].repeat_interleave(2, 1),
        "repeat_interleave, counts": lambda x: x[0].repeat_interleave(x.indices("v", 3), 0),
        "chunk": lambda x: x[0].chunk(3, 1)[1],
        "diagonal": lambda x: x[0].diagonal(-1, 2, 0),
        "index_select, middle axis": lambda x: x[0].index_select(1, x.indices("c", x[0].size(1))),
        "index": lambda x: x[0][x.indices("c 1", x[0].size(0)), x.indices("d", x[0].size(1))],
        "index, mask": lambda x: x[0][x.flags("a w")],
        "index_put": lambda x: x[0].index_put([x.distinct("b", len(x[0]))], x[1]),
        "index_put, mask": lambda x: x[0].index_put([x.flags("v")], x[1]),
        "scatter": lambda x: x[0].scatter(1, x.distinct("a b", x[0].size(1)), x[1]),
        "nonzero": lambda x: (x[0] > 0).nonzero(),
        "one_hot": lambda x: F.one_hot(x.indices("w", 7), 7),
        "max_pool1d": (lambda x: F.max_pool1d(x[0], 3, 2, 1, ceil_mode=True), TIES),
        "max_pool2d": (lambda x: F.max_pool2d(x[0], 2), TIES),
        "gather": lambda x: x[0].gather(1, x.indices("a v b", x[0].size(1))),
        "gather, smaller indices": lambda x: x[0].gather(1, x.indices("a v", x[0].size(1))),
        "index_select, rows": lambda x: x[0].index_select(0, x.indices("v", x[0].size(0))),
        "index_select, columns": lambda x: x[0].index_select(1, x.indices("v", x[0].size(1))),
        "embedding": lambda x: F.embedding(x.indices("b c", len(x[0])), x[0]),
        "embedding, wide table": lambda x: F.embedding(x.indices("b c", len(x[0])), x[0]),
        "max": (lambda x: x[0].amax((0, 2)), TIES),
        "min": (lambda x: x[0].amin(0, True), TIES),
        "topk": lambda x: stable_top(x[0], math.ceil(x[0].size(1) / 3)),
        "sort": lambda x: x[0].sort(dim=0, stable=True).values,
        "argmax": lambda x: x[0].argmax(1),
        "argmin": lambda x: x[0].argmin(),
        "any": lambda x: (x[0] > 1).any(0),
        "all": lambda x: (x[0] < 1).all(0),
        "softmax": (lambda x: x[0].softmax(-1), SATURATES),
        "softmax, first axis": (lambda x: x[0].softmax(0), SATURATES),
        "log_softmax": lambda x: x[0].log_softmax(-1),
        "logsumexp": (lambda x: x[0].logsumexp((0, 2), True), {"extended": long_double.logsumexp((0, 2))}),
        "vector_norm, infinity": (lambda x: x[0].norm(math.inf, 0), {"rewritten": lambda x: x[0].abs().amax(0)}),
        "vector_norm, 0": lambda x: torch.linalg.vector_norm(x[0], 0, 1),
    },
    reach=Reach.LARGEST,
)

for name, pytorch, extended in [
    ("var", lambda x: x[0].var((0, -1)), long_double.variance((0, -1), 1)),
    ("var, biased", lambda x: x[0].var(-1, correction=0, keepdim=True), long_double.variance(-1, 0)),
    ("stddev", lambda x: x[0].std(1), long_double.variance(1, 1, is_root=True)),
    ("norm", lambda x: x[0].norm(dim=0), long_double.vector_norm(2, 0)),
    ("vector_norm, 3", lambda x: x[0].norm(3, (0, 2), True), long_double.vector_norm(3, (0, 2))),
    ("vector_norm, -2", lambda x: x[0].norm(-2, 0), long_double.vector_norm(-2, 0)),
    ("layer_norm, no parameters", lambda x: layer_norm(*x, eps=0.1), long_double.normalisation(True, 0.1)),
    ("rms_norm, no weight", lambda x: rms_norm(*x, eps=0.1), long_double.normalisation(False, 0.1)),
    ("mean_and_deviation", lambda x: mean_and_deviation(x[0]), long_double.mean_and_deviation),
]:
    REFERENCES[name] = Reference(pytorch, reach=Reach.LARGEST, extended=extended)
REFERENCES["layer_norm, no parameters"].cancels = lambda x, dy: (min(x, 1), 0)  # x - mean


def layer_norm(x, *parameters, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], *parameters, eps=eps)


def rms_norm(x, *parameters, eps=1e-5):
    return F.rms_norm(x, x.shape[-1:], *parameters, eps=eps)


def mean_and_deviation(x):
    return torch.stack([x.mean(-1), (x.var(-1, correction=0) + 1e-5).sqrt()], -1)


def cross_entropy(x, logits, reduction="mean", ignores=False):
    targets = x.indices("a b", logits.size(-1))
    if ignores:
        targets = targets.where(x.flags("a b"), -1)
    return F.cross_entropy(logits.movedim(-1, 1), targets, ignore_index=-1, reduction=reduction)


def add_linear_cross_entropy(name, is_padded=False, **options):
    def pytorch(x):
        logits = F.linear(*x)
        logits.data = logits.data.to(x.dtype.stored).to(logits.dtype)
        return cross_entropy(x, logits.chunk(2, -1)[0] if is_padded else logits, **options)

    rows = 1 if "reduction" in options else 9  # That a mean is taken over
    REFERENCES[name] = Reference(pytorch, cancels=lambda x, weight, dy: (0, dy * weight / rows, 0))


add_linear_cross_entropy("linear_cross_entropy")
add_linear_cross_entropy("linear_cross_entropy, sum", reduction="sum")
add_linear_cross_entropy("linear_cross_entropy, each", is_padded=True, reduction="none")
add_linear_cross_entropy("linear_cross_entropy, ignored", ignores=True)
add_linear_cross_entropy("linear_cross_entropy, padded", is_padded=True)


def grouped_linear(x, weight):
    groups = x.split([len(x) // 3, 0, len(x) - len(x) // 3])
    return torch.cat([F.linear(rows, weight[:, group].flatten(0, 1)) for group, rows in enumerate(groups)])


def recurrence(a, b, axis, state=None):
    states = []
    for factor, term in zip(*(each.unbind(axis) for each in torch.broadcast_tensors(a, b)), strict=True):
        states.append(state := term if state is None else factor * state + term)
    return torch.stack(states, axis)


def rope(x, rotated_heads, positions=None):
    half = x.size(-1) // 2
    positions = torch.arange(x.size(-3)) if positions is None else positions
    angles = positions.double()[..., None, None] * 100 ** (-torch.arange(half).double() / half)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x[..., :rotated_heads, :].chunk(2, -1)
    return torch.cat([torch.cat([a * cos - b * sin, b * cos + a * sin], -1), x[..., rotated_heads:, :]], -2)


def qk_norm(qkv, q_weight, k_weight):
    q, k, v = qkv.split([1, 2, 2], -2)
    q, k = (F.rms_norm(x, weight.shape, weight, 0.1) for x, weight in ((q, q_weight), (k, k_weight)))
    return torch.cat([q, k, v], -2)


def token_shift(x, channels, follows):
    previous = torch.cat([x[:, :1], x[:, :-1]], 1)
    return torch.where(channels & follows[..., None], previous, x)


def gated(gate_up, activation=F.silu):
    gate, up = gate_up.chunk(2, -1)
    return activation(gate) * up


def gated_branches(gate_up, weights, mask=1):
    return gated(gate_up).unflatten(-1, (3, -1)) * mask * weights[..., None]


def exact_remainder(a, b):
    """NumPy's value with PyTorch's gradient. PyTorch gives NaN when the quotient overflows."""
    y = a.remainder(b)
    y.data = torch.from_numpy(np.remainder(a.detach().numpy(), b.detach().numpy()))
    return y


add(
    {
        "add, broadcast": lambda x: x[0] + x[1],
        "mul, scalar tensor": lambda x: x[0] * x[1],
        "split": lambda x: x[0].split(2, 1)[0] * x[0].split(2, 1)[1],
        "index_sum": lambda x: x[0].new_zeros(len(x[0]), 7).index_add(1, x.indices("w", 7), x[0]),
        "index_sum, rows": lambda x: (
            x[0].new_zeros(len(x[0]), 7, x[0].size(2)).index_add(1, x.indices("v", 7), x[0])
        ),
        "index_put, accumulate": lambda x: x[0].index_put([x.indices("v", len(x[0]))], x[1], True),
        "scatter_add": lambda x: x[0].scatter_add(0, x.indices("v w", len(x[0])), x[1]),
        "scatter_add, smaller indices": lambda x: x[0].scatter_add(
            1, i := x.indices("a v", x[0].size(1)), x[1][: len(i), : i.size(1)]
        ),
        "bincount": lambda x: x[0].new_zeros(7).index_add(0, x.indices("w", 7), x[0]),
        "remainder": (
            lambda x: (x[0] - 3.0001220703125).remainder(x[1]),
            {"rewritten": lambda x: exact_remainder(x[0] - 3.0001220703125, x[1])},
        ),
        "kl_div": lambda x: F.kl_div(*x, reduction="batchmean"),
        "cross_entropy, probabilities": lambda x: F.cross_entropy(*x),
        "einsum": lambda x: torch.einsum("bij,kj->kbi", *x),
        "einsum, three operands": lambda x: torch.einsum("bn,anm,bm", *x),
        "einsum, diagonal and ellipsis": lambda x: torch.einsum("...ii,...i->...", *x),
        "outer": lambda x: torch.outer(*x),
        "conv1d": lambda x: F.conv1d(*x, padding=1),
        "conv1d, depthwise": lambda x: F.conv1d(*x, padding=3, groups=x[0].size(1)),
        "conv2d": lambda x: F.conv2d(*x, padding=1),
        "conv2d, stride, dilation and groups": lambda x: F.conv2d(*x, None, (2, 3), 2, (1, 2), 2),
        "avg_pool1d": lambda x: F.avg_pool1d(x[0], 3, 2, 1, count_include_pad=False),
        "avg_pool2d": lambda x: F.avg_pool2d(x[0], (2, 3), padding=1, ceil_mode=True),
        "interpolate": lambda x: F.interpolate(x[0], (4, 8)),
        "interpolate, bilinear": lambda x: F.interpolate(x[0], (4, 8), mode="bilinear"),
        "token_shift": lambda x: token_shift(x[0], x.flags("w"), x.flags("a b")),
        "rope, own positions": lambda x: rope(x[0], x[0].size(-2), x.indices("a b", x[0].size(1) + 2)),
        "mse_loss": lambda x: F.mse_loss(*x),
        "mse_loss, sum": lambda x: F.mse_loss(*x, reduction="sum"),
        "binary_cross_entropy_with_logits": lambda x: F.binary_cross_entropy_with_logits(*x),
        "sum": lambda x: x[0].sum(),
        "sum, last axis": lambda x: x[0].sum(-1),
        "sum, long first axis": lambda x: x[0].sum(0, True),
        "sum, two axes": lambda x: x[0].sum((0, 2)),
        "mean": lambda x: x[0].mean(1),
        "cumsum": lambda x: x[0].cumsum(1),
        "vector_norm, 1": lambda x: x[0].norm(1),
        "linear": lambda x: F.linear(*x),
        "linear, one row": lambda x: F.linear(*x),
        "linear, bias and residual": lambda x: F.linear(*x[:3]) + x[3],
        "grouped_linear": lambda x: grouped_linear(x[0], x[1][None]),
        "grouped_linear, two parts": lambda x: grouped_linear(*x),
        "cross_entropy": lambda x: cross_entropy(x, x[0]),
        "cross_entropy, sum": lambda x: cross_entropy(x, x[0], "sum"),
        "cross_entropy, each": lambda x: cross_entropy(x, x[0], "none", ignores=True),
        "cross_entropy, ignored": lambda x: cross_entropy(x, x[0], ignores=True),
        "layer_norm": (lambda x: layer_norm(*x), {"extended": long_double.normalisation(True, 1e-5)}),
        "rms_norm": (lambda x: rms_norm(*x), {"extended": long_double.normalisation(False, 1e-5)}),
        "qk_norm": (lambda x: qk_norm(*x), {"extended": long_double.qk_norm}),
        "rope": lambda x: rope(x[0], x[0].size(-2)),
        "rope, some heads": lambda x: rope(x[0], 2),
    }
)
add(
    {
        # PyTorch divides the product by each factor, so its gradient overflows when the product does.
        "cumprod": (
            lambda x: x[0].cumprod(1),
            {"rewritten": lambda x: torch.stack([*itertools.accumulate(x[0].unbind(1), torch.mul)], 1)},
        ),
        "prod": (lambda x: x[0].prod(0), {"rewritten": lambda x: math.prod(x[0].unbind(0))}),
        "linear_recurrence": lambda x: recurrence(*x, 1),
        "linear_recurrence, last axis": lambda x: recurrence(x[0], x[1], -1, x[2]),
        "gated": lambda x: gated(x[0]),
        "gated, gelu": lambda x: gated(x[0], F.gelu),
        "gated, relu": lambda x: gated(x[0], F.relu),
        "gated_branches": lambda x: gated_branches(*x).flatten(-2),
        "gated_branches, mask": lambda x: gated_branches(*x).flatten(-2),
        "gated_branches, sum": lambda x: gated_branches(*x).sum(-2),
    },
    reach=Reach.ROOT,
)
for kind in ("batch and matrix", "broadcast batches", "vector on the left", "vector on the right", "two vectors"):
    REFERENCES[f"matmul, {kind}"] = REFERENCES["matmul"] = Reference(lambda x: x[0] @ x[1])


def visible_keys(x, queries, keys, causal=False, is_causal=False, mask=None, window=0, has_ranges=False):
    visible = torch.ones(queries, keys, dtype=torch.bool)
    if causal or is_causal:
        visible = visible.tril(keys - queries if causal else 0)
    if window:
        visible = visible.triu(keys - queries - window + 1)
    if has_ranges:
        first, end = x.indices("2 u", keys)[:, None, :, None], x.indices("u", keys)[:, None] + 9
        visible = (first <= torch.arange(keys)) & (torch.arange(keys) < end)
    return visible if mask is None else visible & x.flags(mask)


def written_attention(x, q, k, v, bias=0, scale=None, dropout=0, softcap=0, **visibility):
    """The scores are rounded to the op's type: a huge bias swallows q·k there, in PyTorch too."""
    k, v = (each.repeat_interleave(q.size(1) // k.size(1), 1) for each in (k, v))
    scores = q @ k.mT * (scale or q.size(-1) ** -0.5)
    scores = (softcap * (scores / softcap).tanh() if softcap else scores) + bias
    scores.data = scores.data.to(x.dtype.wide).to(scores.dtype)
    weights = torch._safe_softmax(scores.where(visible_keys(x, q.size(2), k.size(2), **visibility), -math.inf), -1)
    return (x.dropout(weights, dropout) if dropout else weights) @ v


def pytorch_attention(x, q, k, v, bias=None, scale=None, dropout=0, is_causal=False, softcap=0, **visibility):
    if softcap:  # scaled_dot_product_attention has none, so this adds the mask as it does.
        visible = visible_keys(x, q.size(2), k.size(2), **visibility)
        bias = visible.log() if bias is None else bias.where(visible, -math.inf)
        return written_attention(x, q, k, v, bias, softcap=softcap)
    if dropout:  # PyTorch would draw another mask.
        return written_attention(
            x, q, k, v, visible_keys(x, q.size(2), k.size(2), **visibility).log(), None, dropout
        )
    if visibility:
        visible = visible_keys(x, q.size(2), k.size(2), **visibility)
        bias = visible if bias is None else bias.where(visible, -math.inf)
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, bias, is_causal=is_causal, scale=scale, enable_gqa=True)


def add_attention(name, is_packed=False, **options):
    def reference(function, x):
        if not is_packed:
            return function(x, *x, **options)
        return function(x, *x[0].transpose(1, 2).split([x[0].size(2) - 4, 2, 2], 1), *x[1:], **options).transpose(
            1, 2
        )

    def cancels(*sizes):
        """The gradient of a score is P·(dy·v - dy·y)."""
        *inputs, dy = sizes
        q, k, v = inputs[:1] * 3 if is_packed else inputs[:3]
        return (0, dy * v * k, dy * v) if is_packed else (0, dy * v * k, dy * v * q, 0, dy * v)

    REFERENCES[name] = Reference(
        lambda x: reference(pytorch_attention, x),
        reach=Reach.ROOT if is_packed else Reach.HUGE,
        rewritten=lambda x: reference(written_attention, x),
        cancels=cancels,
    )


add_attention("attention")
for kind in ("causal", "grouped", "more keys", "fewer keys", "one query"):
    add_attention(f"attention, {kind}", causal=True)
for kind in ("upper left", "upper left, fewer keys"):
    add_attention(f"attention, {kind}", is_causal=True)
add_attention("attention, other keys", scale=0.3)
add_attention("attention, mask", mask="2 1 u b")
add_attention("attention, bias")
add_attention("attention, mask and bias", causal=True, mask="u v")
add_attention("attention, dropout", causal=True, dropout=0.25)
add_attention("attention, window", causal=True, window=9)
add_attention("attention, window, one query", causal=True, window=9, softcap=2)
add_attention("attention, key ranges", has_ranges=True)
add_attention("attention, softcap", causal=True, softcap=2)
add_attention("attention, wider values")
add_attention("packed_attention", is_packed=True, causal=True)
add_attention("packed_attention, bias", is_packed=True)
