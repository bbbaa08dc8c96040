"""The awkward numbers, and the inputs that are made of them."""

import enum
import math
from dataclasses import dataclass

import numpy as np
import torch

INF, NAN = math.inf, math.nan


@dataclass(frozen=True)
class Type:
    name: str
    stored: torch.dtype
    wide: torch.dtype
    tolerance: float  # After a sum, as a share of the tensor's largest value. The same as in the op table's tests.
    elementwise_tolerance: float  # As a share of each value

    @property
    def largest(self):
        return torch.finfo(self.stored).max

    @property
    def smallest(self):
        return torch.finfo(self.stored).tiny

    @property
    def eps(self):
        return torch.finfo(self.wide).eps

    @property
    def huge(self):
        """A power of two whose square overflows, with room left to sum many."""
        return 2.0 ** (900 if self.stored == torch.float64 else 100)

    def rounded(self, values):
        return torch.as_tensor(values, dtype=torch.float64).to(self.stored).double().numpy()


TYPES = [
    Type("f64", torch.float64, torch.float64, 1e-12, 2**-48),
    Type("f32", torch.float32, torch.float32, 1e-5, 2**-19),
    Type("bf16", torch.bfloat16, torch.float32, 2**-6, 2**-7),
]


class Reach(enum.Enum):
    """How large an op's inputs get. A sum of products may overflow in one order and not in another."""

    LARGEST = enum.auto()
    HUGE = enum.auto()  # It sums its inputs, or their products with other inputs.
    ROOT = enum.auto()  # It sums the products of an input with itself.


@dataclass
class Scenario:
    name: str
    arrays: list  # The inputs, and then the incoming gradient if the op has one
    offset: float = 1  # The size of numbers whose differences matter, as scores' do. Their rounding grows with it.


def awkward_numbers(dtype):
    """Zeros, the ends of the type, the table's kinks, and where squares, exponentials and rounding give out."""
    ends = [dtype.smallest / 4, dtype.smallest, dtype.smallest * 16, dtype.largest / 2, dtype.largest, INF]
    squares = [1 / dtype.huge, math.sqrt(dtype.smallest) / 2, math.sqrt(dtype.largest) * 2, dtype.huge]
    eps = torch.finfo(dtype.stored).eps
    rounding = [eps / 4, 1 - eps / 2, 1 + eps, 0.5 - eps / 4, 0.5 / eps + 0.5, 1 / eps + 1, 2 / eps, 2**31, 2**63]
    exponentials = [5, 9, 12, 20, 40, 86, 88.5, 89, 104, 708, 709.5, 710, 746]
    ordinary = [0, 1e-3, 0.3, 0.5, 0.7, 1, 1.5, math.pi / 2, 2, 2.5, 3, math.pi, 1e4, 1e9]
    sizes = np.unique(dtype.rounded(ends + squares + rounding + exponentials + ordinary))
    return np.concatenate([sizes, -sizes, [NAN]])


def every_combination(case, dtype, are_probabilities):
    """For an elementwise op: each number for each input, under each incoming gradient."""
    numbers = awkward_numbers(dtype)
    axes = [numbers[(numbers >= 0) & (numbers <= 1)] if are_probabilities else numbers] * len(case.shapes)
    if case.has_gradient:
        axes.append([-1.5, 0, INF, NAN])
    return Scenario("every combination", [grid.ravel() for grid in np.meshgrid(*axes)])


def ordinary_values(shape, domain, rng):
    """Multiples of 1/64, which are exact in every type and tie often. The domains are those of the op table."""
    low, high = [(-127, 128), (32, 128), (7, 58), (-127, 128)][domain]
    values = rng.integers(low, high, shape)
    return np.asarray(np.where(values == 0, 1, values) / 64)


def variations(values, dtype, rng, reach):
    """(name, changed values, offset)"""
    extreme = {Reach.LARGEST: dtype.largest, Reach.HUGE: dtype.huge, Reach.ROOT: math.sqrt(dtype.huge)}[reach]

    def planted(*numbers):
        changed = values.copy()
        changed.flat[rng.integers(values.size, size=len(numbers))] = numbers
        return changed

    for number in (INF, -INF, NAN, extreme, -extreme):
        yield f"one {number:.3g}", planted(number), 1
    yield "zeros and the smallest", planted(0, -0.0, dtype.smallest, -dtype.smallest / 4), 1
    for number in (0, -0.0, 0.7, -extreme, -INF, *([1e6 + 0.1] if reach == Reach.LARGEST else [])):
        yield f"all {number:.3g}", np.full_like(values, number), 1
    for factor in (extreme / 2, 1 / dtype.huge):
        yield f"times {factor:.3g}", values * factor, 1
    yield "times 64", values * 64, 64
    yield "plus 1000", values + 1000, 1000


def one_awkward_input(case, output_shape, dtype, reach):
    """For any op: ordinary numbers, and then each input and the incoming gradient made awkward in turn."""
    rng = np.random.default_rng(list(case.name.encode()))
    inputs = [ordinary_values(shape, case.domain, rng) for shape in case.shapes]
    incoming = [ordinary_values(output_shape, 0, rng)] if case.has_gradient else []
    yield Scenario("ordinary", inputs + incoming)
    for i, values in enumerate(inputs):
        for name, changed, offset in variations(values, dtype, rng, reach):
            arrays = [*inputs[:i], dtype.rounded(changed), *inputs[i + 1 :], *incoming]
            yield Scenario(f"input {i}: {name}", arrays, offset)
    for number in (INF, -INF, NAN, 0, dtype.huge) if incoming else ():
        changed = incoming[0].copy()
        changed.flat[rng.integers(changed.size)] = number
        yield Scenario(f"incoming gradient: one {number:.3g}", [*inputs, changed])
    if incoming:
        yield Scenario("incoming gradient: all inf", [*inputs, np.full(output_shape, INF)])
