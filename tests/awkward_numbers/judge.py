"""Decides whether each number that an op gave is right."""

import numpy as np
import torch
from references import Arguments


class Judge:
    """For one case in one type."""

    def __init__(self, runner, case, reference, dtype, is_fast_math):
        self.is_fast_math = is_fast_math
        self.runner, self.case, self.reference, self.dtype = runner, case, reference, dtype

    def run(self, function, arrays, dtype=torch.float64):
        """The output and the inputs' gradients, from PyTorch."""
        count, has_gradient = len(self.case.shapes), len(arrays) > len(self.case.shapes)
        x = [torch.tensor(array, dtype=dtype, requires_grad=has_gradient) for array in arrays[:count]]
        y = function(Arguments(x, self.runner, self.dtype))
        gradients = torch.autograd.grad(y, x, torch.tensor(arrays[-1], dtype=y.dtype)) if has_gradient else ()
        return [result.detach().double().numpy() for result in (y, *gradients)]

    def precise(self, arrays):
        """In double, or in long double where PyTorch's double is wrong."""
        if self.reference.extended is not None:
            results = self.reference.extended(*(array.astype(np.longdouble) for array in arrays))
            return [np.asarray(result) for result in results]
        return self.run(self.reference.rewritten or self.reference.pytorch, arrays)

    def flushed(self, arrays):
        return [np.where(abs(array) < self.dtype.smallest, array * 0, array) for array in arrays]

    def allowances(self, scenario, expected):
        """How far each result may lie from the expected one."""
        dtype, is_elementwise = self.dtype, self.reference.is_elementwise
        sizes = [
            np.where(np.isfinite(each), np.minimum(abs(each), dtype.largest), 0)
            for each in (*scenario.arrays, *expected)
        ]
        sizes = sizes if is_elementwise else [size.max(initial=0) for size in sizes]
        given, sizes = sizes[: len(scenario.arrays)], sizes[len(scenario.arrays) :]
        cancelled = self.reference.cancels(*given) if self.reference.cancels else [0] * len(sizes)
        share = dtype.elementwise_tolerance if is_elementwise else dtype.tolerance + 8 * dtype.eps * scenario.offset
        # Denormal numbers count as zero, and exp gives zero from twice the smallest normal one down.
        return [share * (size + terms) + 4 * dtype.smallest for size, terms in zip(sizes, cancelled, strict=False)]

    def agrees(self, scenario, actual, expected):
        verdicts = []
        for ours, theirs, allowed in zip(actual, expected, self.allowances(scenario, expected), strict=True):
            assert ours.shape == theirs.shape, f"{self.case.name}: got {ours.shape}, expected {theirs.shape}"
            overflows = np.isinf(ours) & (np.sign(ours) * theirs + allowed >= self.dtype.largest)
            is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            verdicts.append(is_same | overflows | (np.isfinite(ours) & (abs(ours - theirs) <= allowed)))
        return verdicts

    def alternatives(self, scenario, expected):
        """Other right answers, as (results, where each applies). They are computed only if they are needed."""
        arrays, dtype = scenario.arrays, self.dtype
        everywhere = [True] * len(expected)
        flushed = self.flushed(arrays)
        if any((abs(array) < dtype.smallest).any() for array in arrays):
            yield self.precise(flushed), everywhere

        # A step of the formula overflows, underflows or is undefined, and PyTorch in this type does the same.
        may_fail_alike = self.reference.extended is None or not all(np.isfinite(array).all() for array in arrays)
        for flushes in (True, False) if may_fail_alike else ():  # The CPU flushes denormals; a GPU does not.
            torch.set_flush_denormal(flushes)
            native = self.run(self.reference.pytorch, flushed if flushes else arrays, dtype.wide)
            torch.set_flush_denormal(False)
            if self.reference.rounds_exponent:
                yield native, [False, True, False]
            pairs = zip(native, expected, strict=True)
            yield native, [~np.isfinite(result) | (result == 0) | np.isnan(precise) for result, precise in pairs]

        # PyTorch gives NaN for 0·∞, where every finite number in place of ∞ gives one and the same result.
        undefined = [np.isnan(result) for result in expected]
        first, second = (self.precise([finite(array, size) for array in flushed]) for size in (1, -3))
        yield first, [nan & (a == b) for nan, a, b in zip(undefined, first, second, strict=True)]

        # Or it gives NaN where there is a limit.
        first, second = (self.precise([bounded(array, size) for array in flushed]) for size in (2.0**64, 2.0**80))
        limits = [np.where(abs(b) > 1000 * abs(a), b * np.inf, b) for a, b in zip(first, second, strict=True)]
        yield limits, undefined

    def faults(self, scenario, actual):
        """For the output and each gradient: where it is wrong, and what was expected."""
        expected = self.precise(self.flushed(scenario.arrays) if self.is_fast_math else scenario.arrays)
        is_awkward = [~np.isfinite(array) for array in scenario.arrays]
        is_awkward = np.any(is_awkward, 0) if self.reference.is_elementwise else any(map(np.any, is_awkward))
        if self.is_fast_math and np.all(is_awkward):  # Even a shape may differ, as when NaN > 0 picks an element.
            return [np.zeros(result.shape, bool) for result in actual], expected
        right = self.agrees(scenario, actual, expected)
        for part in range(1, len(actual)):  # Whether a gradient that is not finite is infinite or NaN
            is_undefined = np.isnan(expected[part]) | (
                np.isinf(expected[part]) & np.isnan(actual[part]) & is_awkward
            )
            right[part] |= is_undefined & ~np.isfinite(actual[part])
        alternatives = self.alternatives(scenario, expected)
        while not all(each.all() for each in right) and (alternative := next(alternatives, None)):
            results, applies = alternative
            agrees = self.agrees(scenario, actual, results)
            right = [old | (new & where) for old, new, where in zip(right, agrees, applies, strict=True)]
        if self.is_fast_math:  # The compiler may assume that all is finite, and that zero has no sign.
            right = [
                old | is_awkward | ~(abs(result) <= self.dtype.largest)
                for old, result in zip(right, expected, strict=True)
            ]
        elif self.reference.is_elementwise and not self.reference.orders_zeros:
            are_zeros = (actual[0] == 0) & (expected[0] == 0)
            right[0] &= ~are_zeros | (np.signbit(actual[0]) == np.signbit(expected[0]))
        return [~each for each in right], expected


def finite(array, replacement):
    return np.where(np.isfinite(array), array, replacement)


def bounded(array, size):
    return np.where(np.isinf(array), np.sign(array) * size, array)
