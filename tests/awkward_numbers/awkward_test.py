"""Every op of the op table, in every type, forward and backward, on awkward numbers against PyTorch."""

import argparse
import sys

import numpy as np
import torch
from integers import integer_faults
from judge import Judge
from references import REFERENCES
from runner import Runner
from scenarios import TYPES, every_combination, one_awkward_input


def scenarios_for(judge):
    case, reference = judge.case, judge.reference
    if reference.is_elementwise:
        return [every_combination(case, judge.dtype, reference.takes_probabilities)]
    output = judge.run(reference.pytorch, [np.ones(shape) for shape in case.shapes])[0]
    return one_awkward_input(case, output.shape, judge.dtype, reference.reach)


def describe(judge, scenario, part, wrong, actual, expected, shown):
    what = "output" if part == 0 else f"gradient {part - 1}"
    text = f"{judge.case.name} in {judge.dtype.name}, {scenario.name}: {wrong.sum()} of {wrong.size} in the {what}"
    places = np.flatnonzero(wrong)
    for at in places[:: -(-len(places) // shown)]:
        given = (
            [float(array[at]) for array in scenario.arrays] if judge.reference.is_elementwise else f"element {at}"
        )
        text += f"\n    {given}: got {actual.flat[at]:.17g}, expected {expected.flat[at]:.17g}"
    return text


def case_faults(judge, options):
    for scenario in scenarios_for(judge):
        if scenario.name == "ordinary":  # The oracles must agree where PyTorch is right.
            pytorch = judge.run(judge.reference.pytorch, scenario.arrays)
            assert all(each.all() for each in judge.agrees(scenario, judge.precise(scenario.arrays), pytorch)), (
                judge.case
            )
        actual = judge.runner.call(judge.dtype.name, judge.case.name, scenario.arrays)
        wrongs, expected = judge.faults(scenario, actual)
        for part, wrong in enumerate(wrongs):
            if wrong.any():
                yield describe(judge, scenario, part, wrong, actual[part], expected[part], options.shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of awkward_run")
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    parser.add_argument("--fast-math", action="store_true", help="judge only finite results of finite inputs")
    parser.add_argument("--shown", type=int, default=1, help="how many wrong elements of a result to print")
    options = parser.parse_args()
    torch.set_num_threads(1)
    np.seterr(all="ignore")

    runner = Runner(options.program)
    cases = runner.cases()
    unmatched = {case.name for case in cases} ^ set(REFERENCES)
    faults = [f"'{name}' must be both in the op table and in references.py" for name in sorted(unmatched)]
    cases = [case for case in cases if options.only in case.name and case.name not in unmatched]
    for case in cases:
        for dtype in TYPES:
            faults += case_faults(Judge(runner, case, REFERENCES[case.name], dtype, options.fast_math), options)
    faults += integer_faults(runner)
    runner.close()
    print(*faults, f"{len(faults)} faults in {len(cases)} cases", sep="\n")
    return 1 if faults or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
