"""Times every case of the op table in float beside PyTorch, forward and backward: op_times.py PROGRAM.

A case's largest input or output has about a million elements. The two sides take turns, and the least time counts.
PyTorch runs the references of tests/awkward_numbers, or a faster form where those are written for exactness.
"""

import argparse
import functools
import math
import os
import re
import statistics
import sys
import time
from pathlib import Path
from string import ascii_lowercase

SETTINGS = {
    # Otherwise glibc returns each large tensor to the system, and PyTorch's times are mostly page faults.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=4294967296",
    "KMP_BLOCKTIME": "15",  # Otherwise PyTorch's threads spin for 200 ms, into our turn.
}
if not SETTINGS.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, "-B", *sys.argv], os.environ | SETTINGS)
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "awkward_numbers"))

import references  # noqa: E402
import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from runner import Runner  # noqa: E402
from scenarios import TYPES  # noqa: E402

ELEMENTS = 2**20
# The first pattern that matches gives some letters their sizes. The other letters share one that fills the case.
SIZES = {
    r"attention$": {"a": 8, "b": 8, "u": 256, "w": 64},
    r"attention, grouped": {"b": 8, "u": 512, "a": 64},
    r"attention, .*one query": {"w": 64, "a": 64, "p": 4096},
    r"packed_attention$": {"a": 4, "u": 512, "w": 64},
    r"attention": {"a": 64, "w": 64, "u": 720, "v": 720, "p": 1024, "b": 1024},
    r"conv1d, depthwise": {"a": 8, "b": 256, "w": 512},
    r"conv1d": {"a": 16, "b": 64, "c": 64, "w": 1024},
    r"conv2d$": {"a": 16, "b": 64, "c": 64, "d": 32, "w": 32},
    r"conv2d": {"a": 8, "b": 32, "c": 32, "d": 45, "w": 45},
    r"^linear_cross_entropy": {"a": 16, "b": 64, "c": 128, "v": 1024},
    r"^rope": {"a": 8, "c": 8, "w": 32},
    r"^(cum)?prod": {"a": 32},  # Longer products underflow.
    r"^matmul, two": {"v": ELEMENTS},
}


def attention(x, q, k, v, bias=None, scale=None, dropout=0, is_causal=False, softcap=0, **visibility):
    if softcap:
        return references.written_attention(x, q, k, v, 0 if bias is None else bias, softcap=softcap, **visibility)
    if visibility == {"causal": True} and q.size(2) in (1, k.size(2)):
        is_causal = q.size(2) > 1
    elif visibility:
        visible = x.visible(q.size(2), k.size(2), **visibility)
        bias = visible if bias is None else bias.where(visible, -math.inf)
    return F.scaled_dot_product_attention(q, k, v, bias, dropout, is_causal, scale=scale, enable_gqa=True)


def cross_entropy(x, logits, reduction="mean", ignores=False):
    targets = x.indices("a b", logits.size(-1))
    targets = targets.where(x.flags("a b"), -1) if ignores else targets
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction=reduction)


references.pytorch_attention, references.cross_entropy = attention, cross_entropy
FASTER = {
    "dropout": lambda x: F.dropout(x[0], 0.3),
    "softplus": lambda x: F.softplus(x[0]),
    "div, of a number": lambda x: 3 / x[0],
    "maximum, number": lambda x: x[0].clamp(min=0.3),
    "topk": lambda x: x[0].topk(math.ceil(x[0].size(1) / 3)).values,
}


class Arguments(references.Arguments):
    """It keeps its masks, as the op table keeps its own."""

    __hash__ = object.__hash__

    @functools.cache  # noqa: B019
    def flags(self, pattern):
        return super().flags(pattern)

    @functools.cache  # noqa: B019
    def visible(self, queries, keys, **visibility):
        return references.visible_keys(self, queries, keys, **visibility)


class Case:
    def __init__(self, runner, line):
        self.runner = runner
        self.name, domain, has_gradient, self.pattern = line.split("|")
        self.low, self.high = [(-2, 2), (0.5, 2), (0.1, 0.9), (-2, 2)][int(domain)]
        self.has_gradient = has_gradient == "1"
        self.function = FASTER.get(self.name, references.REFERENCES[self.name].pytorch)
        self.fixed = next((sizes for pattern, sizes in SIZES.items() if re.search(pattern, self.name)), {})

    def arguments(self, size):
        sizes = dict.fromkeys(ascii_lowercase, size) | self.fixed
        self.runner.call("sizes", "", [list(sizes.values())])
        for cache in (Runner.indices, Runner.distinct, Arguments.flags, Arguments.visible):
            cache.cache_clear()
        shapes = [
            [math.prod(sizes.get(symbol) or int(symbol) for symbol in axis) for axis in shape.split()]
            for shape in self.pattern.split(",")
        ]
        tensors = [torch.empty(shape).uniform_(self.low, self.high) for shape in shapes]
        return Arguments([x.requires_grad_(self.has_gradient) for x in tensors], self.runner, TYPES[1])

    def filling_size(self):
        """Each tensor's elements grow as a power of the size, which two trials show."""
        small, large = ([each.numel() for each in (*x, self.function(x))] for x in map(self.arguments, (16, 32)))
        powers = [round(math.log2(b / a)) for a, b in zip(small, large, strict=True)]
        sizes = [
            32 * (ELEMENTS / count) ** (1 / power) for count, power in zip(large, powers, strict=True) if power
        ]
        return round(min(sizes, default=32))

    def time_pytorch(self, x, budget):
        weights = torch.randn(self.function(x).shape)
        forward, both, rounds, end = math.inf, math.inf, 0, time.perf_counter() + budget
        while (rounds := rounds + 1) <= 3 or time.perf_counter() < end:
            for tensor in x:
                tensor.grad = None
            start = time.perf_counter()
            y = self.function(x)
            forward = min(forward, time.perf_counter() - start)
            if self.has_gradient:
                y.backward(weights)
                if x[0].grad.untyped_storage().data_ptr() == weights.data_ptr():
                    x[0].grad = x[0].grad.clone()  # As on our side, a stored gradient has memory of its own.
            both = min(both, time.perf_counter() - start)
        return forward, both

    def times(self, budget, turns):
        """In milliseconds: our forward pass, our two passes, and the same for PyTorch."""
        x = self.arguments(self.filling_size())
        rounds = []
        for _ in range(turns):
            time.sleep(0.03)  # Until the other side's threads stop spinning
            ours = self.runner.call("time", self.name, [budget])[0]
            time.sleep(0.01)
            rounds.append([*ours, *self.time_pytorch(x, budget)])
        return [1000 * min(column) for column in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of op_times")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--seconds", type=float, default=0.03, help="for each side in each turn")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    runner = Runner(options.program)
    ratios = {}
    print(f"{'Milliseconds':<40}{'forward':>9}{'PyTorch':>9}{'both':>9}{'PyTorch':>9}{'ratio':>7}")
    for case in (Case(runner, line) for line in runner.send("cases").split(";")[:-1]):
        if re.search(options.only, case.name):
            forward, both, their_forward, their_both = case.times(options.seconds, options.turns)
            ratios[case.name] = both / their_both
            columns = "".join(f"{each:9.3f}" for each in (forward, their_forward, both, their_both))
            print(f"{case.name:<40}{columns}{ratios[case.name]:7.2f}", flush=True)
    runner.close()
    worst = max(ratios, key=ratios.get)
    print(f"{len(ratios)} cases beside PyTorch {torch.__version__} on {torch.get_num_threads()} threads")
    print(f"Geometric mean {statistics.geometric_mean(ratios.values()):.2f}; worst {ratios[worst]:.2f}, {worst}")


if __name__ == "__main__":
    main()
