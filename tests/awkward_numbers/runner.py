"""Talks to awkward_run."""

import functools
import json
import subprocess
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """A line of the op table."""

    name: str
    domain: int
    has_gradient: bool
    shapes: list


class Runner:
    def __init__(self, program):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.stdin.close()
        assert self.process.wait() == 0

    def send(self, command, argument="", arrays=(), dtype=np.float64):
        """Returns the first line of the answer."""
        parts = [f"{command}\n{argument}\n".encode(), np.int64(len(arrays)).tobytes()]
        for array in (np.asarray(each, dtype) for each in arrays):
            parts += [np.array([array.ndim, *array.shape], np.int64).tobytes(), array.tobytes()]
        self.process.stdin.write(b"".join(parts))
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, f"awkward_run ended during {command} {argument}"
        return line.decode().rstrip("\n")

    def read(self, count, dtype=np.int64):
        return np.frombuffer(self.process.stdout.read(8 * int(count)), dtype)

    def call(self, command, argument, arrays, dtype=np.float64):
        error = self.send(command, argument, arrays, dtype)
        assert not error, f"{command} {argument}: {error}"
        results = []
        for _ in range(self.read(1)[0]):
            shape = self.read(self.read(1)[0])
            results.append(self.read(shape.prod(), dtype).reshape(shape).copy())
        return results

    def cases(self):
        lines = (line.split("|") for line in self.send("cases").split(";")[:-1])
        return [
            Case(name, int(domain), has_gradient == "1", [tuple(json.loads(shape)) for shape in shapes])
            for name, domain, has_gradient, *shapes in lines
        ]

    @functools.cache  # noqa: B019 - there is one runner
    def indices(self, pattern, limit):
        return self.call("indices", pattern, [limit])[0].astype(np.int64)

    @functools.cache  # noqa: B019
    def distinct(self, pattern, limit):
        return self.call("distinct", pattern, [limit])[0].astype(np.int64)

    @functools.cache  # noqa: B019
    def kept_by_dropout(self, shape, probability):
        return self.call("dropout", "", [np.ones(shape), probability])[0] != 0
