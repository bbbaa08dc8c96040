"""The lines of integer_ops.hpp in PyTorch, on every pair of awkward integers."""

import numpy as np
import torch
import torch.nn.functional as F


def largest(a):
    return True if a.dtype == torch.bool else torch.iinfo(a.dtype).max


REFERENCES = {
    "sum": lambda a, b: a.sum(1),
    "less": lambda a, b: a < b,
    "at most": lambda a, b: a <= b,
    "equal": lambda a, b: a == b,
    "unequal": lambda a, b: a != b,
    "greater, number": lambda a, b: a > largest(a) - 1,
    "where": lambda a, b: torch.where(a > b, a, b),
    "masked_fill": lambda a, b: a.masked_fill(a > b, largest(a)),
    "tril": lambda a, b: a.tril(),
    "triu": lambda a, b: a.triu(),
    "cat": lambda a, b: torch.cat([a, b.T]),
    # F.pad takes its value as a double.
    "pad": lambda a, b: F.pad(a, [1, 0]).index_copy(1, torch.tensor([0]), torch.full_like(a[:, :1], largest(a))),
    "gather": lambda a, b: a.gather(1, (a > b).long()),
    "index_select": lambda a, b: a.flip(1),
    "index by mask": lambda a, b: a[a > b],
    "nonzero": lambda a, b: a.nonzero(),
    "one_hot": lambda a, b: F.one_hot((a > b).sum(1)),
    "bincount": lambda a, b: (a < b).sum(0).bincount(minlength=2),
    "flip": lambda a, b: a.flip(0, 1),
    "roll": lambda a, b: a.roll(5),
    "cast, to i32": lambda a, b: a.int(),
    "cast, to bool": lambda a, b: a.bool(),
    "cast, through double": lambda a, b: (a.double() * 0.75).to(a.dtype),
    "cast, through float": lambda a, b: (a.float() * 0.75).to(a.dtype),
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "not": lambda a, b: ~a,
    "any": lambda a, b: a.any(1),
    "all": lambda a, b: a.all(1),
    "neg": lambda a, b: -a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "numbers": lambda a, b: 5 - (a * 3 + 2),
    "abs": lambda a, b: a.abs(),
    "sign": lambda a, b: a.sign(),
    "square": lambda a, b: a.square(),
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "clamp": lambda a, b: a.clamp(-2, largest(a) - 1),
    "clamp_min": lambda a, b: a.clamp(min=2),
    "floor_divide": lambda a, b: a // b.masked_fill((b == -1) | (b == 0), 3),
    "trunc_divide": lambda a, b: a.div(-7, rounding_mode="trunc"),
    # In Python's integers, since the most negative number traps PyTorch's division by -1.
    "remainder": lambda a, b: torch.tensor(
        (a.numpy().astype(object) % b.masked_fill(b == 0, -3).numpy().astype(object)).astype(np.int64)
    ),
    "fmod": lambda a, b: a.fmod(-7),
    "prod": lambda a, b: (a.sign() + 2 * b.sign()).prod(1),
    "scatter_add": lambda a, b: a.scatter_add(1, (a > b).long(), b),
    "cumsum": lambda a, b: a.cumsum(1, dtype=a.dtype),
    "max": lambda a, b: b.amax(1),
    "min": lambda a, b: b.amin(1),
    "argmax": lambda a, b: torch.maximum(a, b).argmax(1),
    "argmin": lambda a, b: torch.minimum(a, b).argmin(1),
    "topk": lambda a, b: b.topk(3).values,
    "sort": lambda a, b: torch.maximum(a, b).sort(stable=True).indices,
}

# Overflow in 64 bits is undefined in C++, so these get numbers up to a size that leaves room.
ROOM = {"mul": 2**31, "square": 2**31} | dict.fromkeys(
    ["sum", "cumsum", "neg", "abs", "add", "sub", "numbers", "scatter_add"], 2**58
)


def awkward_integers(dtype, room):
    if dtype == torch.bool:
        return [0, 1, 1]
    ends = torch.iinfo(dtype)
    sizes = [0, 1, 2, 2**24 + 1, 2**31 - 1, 2**31, 2**32, 2**53 + 1, ends.max - 1, ends.max, -ends.min]
    return [x for size in sizes for x in (size, -size) if ends.min <= x <= ends.max and abs(x) <= room]


def integer_faults(runner):
    for type_name, dtype in (("i64", torch.int64), ("i32", torch.int32), ("bool", torch.bool)):
        for name in runner.send(type_name).split(";")[:-1]:
            numbers = np.array(awkward_integers(dtype, ROOM.get(name, 2**63)), np.int64)
            a, b = np.meshgrid(numbers, numbers)
            actual = runner.call(type_name, name, [a, b], np.int64)[0]
            expected = REFERENCES[name](torch.tensor(a).to(dtype), torch.tensor(b).to(dtype)).long().numpy()
            if not np.array_equal(actual, expected):
                wrong = actual != expected
                yield f"{name} in {type_name}: got {actual[wrong]}, expected {expected[wrong]}"
