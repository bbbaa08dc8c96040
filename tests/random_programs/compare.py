"""Runs seeded random programs through Gradus and through PyTorch, in double.

Every value and gradient must be PyTorch's, or Gradus must throw an error for which the program has given cause.
A failure is shrunk to its shortest form. To see one again: compare.py INTERPRETER --first SEED --count 1
"""

import argparse
import collections
import subprocess
import sys

import torch
from generator import Generator
from ops import OPS, VIEWS, Unsuitable
from oracle import CHANGED, WRITES, NoAnswer, Oracle, Statement, copies_saved_tensors

TOLERANCE = 1e-9

# An interpreter that threw at every turn would give no wrong number. These bounds fail it.
MOST_ENDING_IN_ERROR, MOST_REFUSED_READS, FEWEST_WITH_GRADIENTS = 0.2, 0.05, 0.75

# PyTorch refuses these writes. Gradus gives the variable new memory, as the manual lists.
ONLY_PYTORCH_REFUSES = ("a view of a leaf Variable", "more than one element of the written-to tensor")


class Interpreter:
    def __init__(self, path):
        self.path, self.process = path, None

    def run(self, script):
        """The lines that it prints."""
        if self.process is None:
            self.process = subprocess.Popen([self.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process.stdin.write("".join(statement.line() + "\n" for statement in script) + "\n")
        self.process.stdin.flush()
        lines = []
        for line in self.process.stdout:
            if line == "done\n":
                return lines
            lines.append(line.strip())
        status, self.process = self.process.wait(), None
        return [f"crash with status {status}"]

    def masks(self, count=4096):
        """What dropout multiplies by, from each of the two generators. Element i always uses counter i."""
        script = [Statement("new", 0, (), (0, 1, count, *[1] * count))]
        for generator in (0, 1):
            script += [Statement("dropout", 1, (0,), (generator,)), Statement("show", -1, (1,))]
        return [torch.tensor(parse(line)[1], dtype=torch.float64) for line in self.run(script)]


def parse(line):
    shape, values = line.removeprefix("value").split("|")
    return [int(size) for size in shape.split()], [float(value) for value in values.split()]


def agree(actual, expected):
    """No gradient at all counts as a gradient of zeros."""
    if actual is None or expected is None:
        return all(abs(value) <= TOLERANCE for value in (actual or expected or ([], []))[1])
    bound = TOLERANCE * max(1, *map(abs, expected[1]))
    return actual[0] == expected[0] and all(
        abs(a - b) <= bound for a, b in zip(actual[1], expected[1], strict=True)
    )


def fault_in(oracle, lines, tally):
    """The kind of the first fault and its details, or None."""
    if lines and lines[-1].startswith("crash"):
        return "crash", lines[-1]
    error = lines.pop() if lines and lines[-1].startswith("error") else None
    has_gradient = False
    for line, (statement, expected, causes) in zip(lines, oracle.expected, strict=error is None):
        tally["reads"] += 1
        if line.startswith("refused"):
            tally["refused reads"] += 1
            if not any(cause in line for cause in causes):
                return "error without cause", f"{statement}: {line}"
        elif not agree(None if line == "none" else parse(line), expected):
            kind = "wrong value" if statement.op == "show" else "wrong gradient"
            return kind, f"{statement}: Gradus has {line}, and PyTorch {expected}"
        elif statement.op == "show_grad" and expected is not None and any(expected[1]):
            has_gradient = True
    tally["with gradients"] += has_gradient
    if error is None:
        if oracle.refusal is not None and not any(part in oracle.refusal for part in ONLY_PYTORCH_REFUSES):
            return "missing error", f"PyTorch refuses the last statement: {oracle.refusal}"
        return None
    tally["ending in an error"] += 1
    if oracle.refusal is not None and len(lines) == len(oracle.expected):
        tally["error: PyTorch refuses too"] += 1
        return None
    cause = next((cause for cause in sorted(oracle.causes) if cause in error), None)
    tally[f"error: {cause}"] += 1
    return None if cause else ("error without cause", error)


def replay(program, masks):
    """The oracle after a program, or None if it is not a valid one."""
    oracle = Oracle(masks)
    try:
        for place, statement in enumerate(program):
            try:
                oracle.step(statement)
            except RuntimeError as error:
                if place + 1 < len(program):
                    return None
                oracle.refuse(statement, error)
        oracle.finish()
    except (Unsuitable, NoAnswer, LookupError, ArithmeticError, ValueError):  # A name or a shape does not fit.
        return None
    return None if oracle.blocks else oracle


def shorter_forms(program):
    for place in reversed(range(len(program))):
        statement, before, after = program[place], program[:place], program[place + 1 :]
        if statement.op in ("no_grad", "recompute"):
            depth = 1
            for length, inner in enumerate(after):  # noqa: B007
                depth += (inner.op in ("no_grad", "recompute")) - (inner.op == "end")
                if depth == 0:
                    break
            body, end, rest = after[:length], after[length], after[length + 1 :]
            yield before + rest
            if statement.op == "recompute":
                body = [statement._replace(op="alias"), *body, end._replace(op="alias")]
            yield before + body + rest
        elif statement.op != "end":
            yield before + after
            for operand in statement.variables if statement.target >= 0 else ():
                swap = {statement.target: operand}
                yield before + [s._replace(variables=tuple(swap.get(v, v) for v in s.variables)) for s in after]


def shrink(program, fault, interpreter, masks):
    """Drops statements for as long as a fault of the same kind stays."""
    while True:
        for candidate in shorter_forms(program):
            oracle = replay(candidate, masks)
            found = oracle and fault_in(oracle, interpreter.run(oracle.script), collections.Counter())
            if found and found[0] == fault[0]:
                program, fault = candidate, found
                break
        else:
            return program, fault


def check_coverage(tally, used, count):
    """What makes a run too weak to count."""
    unused = sorted({*OPS, *VIEWS, *WRITES, "recompute", "dropout", "hook", "grad=", "derivative"} - used)
    complaints = {
        "too many programs end in an error": tally["ending in an error"] > MOST_ENDING_IN_ERROR * count,
        "too many reads are refused": tally["refused reads"] > MOST_REFUSED_READS * tally["reads"],
        "too few programs compare a gradient": tally["with gradients"] < FEWEST_WITH_GRADIENTS * count,
        "no program changes a saved tensor": tally[f"error: {CHANGED}"] == 0,
        f"no program that ran to its end uses {unused}": unused,
    }
    return [complaint for complaint, holds in complaints.items() if holds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--show", type=int, default=5, help="how many different failures to shrink and print")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    interpreter = Interpreter(arguments.interpreter)
    masks = interpreter.masks()

    tally, used, shown = collections.Counter(), set(), set()
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            oracle = Generator(seed, masks).program()
        except (Unsuitable, NoAnswer):
            tally["without an answer from PyTorch"] += 1
            continue
        lines = interpreter.run(oracle.script)
        if lines and not lines[-1].startswith("error"):
            used.update(statement.op for statement in oracle.program)
        if (fault := fault_in(oracle, lines, tally)) is None:
            continue
        tally["failures"] += 1
        tally[f"failure: {fault[0]}"] += 1
        if len(shown) < arguments.show:
            program, fault = shrink(oracle.program, fault, interpreter, masks)
            form = (fault[0], *[statement.op for statement in program if statement.op != "new"])
            if form not in shown:
                print(f"Seed {seed}: {fault[0]}", *program, fault[1], sep="\n  ", flush=True)
            shown.add(form)

    print(f"{arguments.count} programs", *[f"{name}: {tally[name]}" for name in sorted(tally)], sep="\n  ")
    complaints = check_coverage(tally, used, arguments.count) if arguments.count >= 500 else []
    print(*complaints, sep="\n")
    return int(tally["failures"] > 0 or bool(complaints))


if __name__ == "__main__":
    with copies_saved_tensors():
        sys.exit(main())
