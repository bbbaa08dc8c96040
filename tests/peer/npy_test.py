"""The .npy files of NumPy, through Gradus and back: npy_test.py NPY_RUN."""

import io
import itertools
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM = sys.argv.pop(1)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def copy(content, element="f64"):
    """The copy, or the message."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "in.npy", Path(folder) / "out.npy"
        source.write_bytes(content)
        outcome = subprocess.run([PROGRAM, element, source, target], capture_output=True, errors="replace")
        assert outcome.returncode in (0, 2), outcome
        return np.load(target) if outcome.returncode == 0 else outcome.stderr


class Npy(unittest.TestCase):
    def test_types_orders_and_versions(self):
        numbers = np.arange(24).reshape(2, 3, 4) * 5.25 - 3
        kinds = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
        for kind, endian, order in itertools.product(kinds, "<>", "CF"):
            array = (abs(numbers) if kind[0] == "u" else numbers).astype(endian + kind, order)
            np.testing.assert_array_equal(copy(saved(array)), array.astype(float), strict=True)
        for shape, version in zip([(), (0, 3), (5,)], [(1, 0), (2, 0), (3, 0)], strict=True):
            for element, dtype in (("f32", np.float32), ("i32", np.int32), ("bool", bool)):
                array = np.ones(shape, dtype)
                np.testing.assert_array_equal(copy(saved(array, version), element), array, strict=True)
        awkward = np.array([np.nan, -np.inf, 6e-8], np.float16)
        np.testing.assert_array_equal(copy(saved(awkward), "f32"), awkward)

    def test_refusals(self):
        archive = io.BytesIO()
        np.savez(archive, np.ones(2))
        for content, element, cause in [
            (archive.getvalue(), "f64", ".npz"),
            (b"1,2,3\n", "f64", "not a .npy file"),
            (saved(np.ones(3))[:-1], "f64", "needs 24 bytes; got 23"),
            (saved(np.ones(3)), "i32", "it holds floats"),
            (saved(np.array([2**31])), "i32", "2147483648 does not fit"),
            (saved(np.ones([1] * 9)), "f64", "at most 8"),
            *[
                (saved(np.zeros(2, kind)), "f64", "floats, integers or bools")
                for kind in ("c8", "O", "U1", "i4,f4")
            ],
        ]:
            self.assertIn(cause, copy(content, element))

    def test_a_damaged_header_never_crashes(self):
        rng, whole = random.Random(1), saved(np.ones((2, 3), np.float32))
        for _ in range(150):
            content = bytearray(whole[: rng.choice([len(whole), rng.randrange(8, len(whole))])])
            content[rng.randrange(min(len(content), 72))] = rng.choice(b"\0\xff(),:' 9-")
            result = copy(bytes(content))
            self.assertTrue(isinstance(result, str) or np.array_equal(result, np.ones((2, 3))), content)


if __name__ == "__main__":
    unittest.main()
