"""Runs the built programs, which CTest names in GRADUS_APPS, as a user would."""

import array
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
APPS = Path(os.environ.get("GRADUS_APPS", ROOT / "build" / "apps"))


def run(program: str, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [str(APPS / program), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", env=os.environ | variables
    )


def result(program: str, *arguments: object, **variables: str) -> Any:
    done = run(program, *arguments, "--json", **variables)
    if done.returncode != 0:
        raise AssertionError(f"{program} gave status {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)


def prepared_ids(folder: Path) -> list[int]:
    """Training and then validation, read as llm.c reads them."""
    ids: list[int] = []
    for path in sorted(folder.glob("*.bin")):
        content = path.read_bytes()
        magic, version, count = array.array("i", content[:12])
        tokens = array.array({(20240520, 1): "H", (20240801, 7): "I"}[magic, version], content[1024:])
        assert len(tokens) == count
        ids += tokens
    return ids


def own_text() -> str:
    """Prose and code that every checkout has."""
    return "".join(path.read_text(encoding="utf-8") for path in sorted((ROOT / "include").rglob("*.hpp")))


class Workspace(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def prepare(self, *arguments: object) -> list[int]:
        result("prepare", *arguments, "--out", self.folder / "out", "--overwrite")
        return prepared_ids(self.folder / "out")

    def assert_fails(self, done: subprocess.CompletedProcess[str], status: int, cause: str) -> None:
        self.assertIn(cause, done.stderr)
        self.assertEqual(done.returncode, status)

    def assert_same_ids(self, ours: list[int], theirs: list[int]) -> None:
        at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(theirs))
        self.assertEqual(ours[max(at - 5, 0) : at + 5], theirs[max(at - 5, 0) : at + 5], f"at token {at}")
        self.assertEqual(len(ours), len(theirs))
