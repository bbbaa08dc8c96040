"""Runs clang-tidy on every C++ file: tidy.py BUILD.

Most of its time goes into the libraries that each file includes, so the files are joined into a few units.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE = re.compile(r'^#include [<"].+[>"]', re.MULTILINE)
ENTRY_POINT = re.compile(r"^int main\(|LLVMFuzzerTestOneInput", re.MULTILINE)
ON_THE_EMULATOR = (
    "include/gradus/train/parallel/nccl.hpp",
    "tests/emulator/",
    "tests/cuda/",
    "include/gradus/backend/cuda/",
    "apps/common/instances/cuda_",
)
# The emulator replaces the first two. The third instantiates templates, and must follow their `extern` forms.
LEFT_OUT = (
    "include/gradus/backend/cuda/intrinsics.hpp",
    "include/gradus/backend/cuda/cudnn.cpp",
    "tests/cuda/op_table.hpp",
)


def joined(files: list[Path]) -> str:
    """A file with an entry point goes into a namespace of its own, after the headers that it uses."""
    lines = []
    for number, file in enumerate(files):
        text, include = file.read_text(encoding="utf-8"), f'#include "{file.resolve()}"  // NOLINT'
        if ENTRY_POINT.search(text):
            lines += [*INCLUDE.findall(text), f"#define LLVMFuzzerTestOneInput fuzz{number}"]
            lines += [f"namespace program{number} {{", include, "}", "#undef LLVMFuzzerTestOneInput"]
        else:
            lines.append(include)
    return "\n".join(lines) + "\n"


def flags_of(build: Path) -> list[str]:
    """Every include folder of the build, and one value for each of its macros."""
    folders: dict[str, None] = {}
    macros: dict[str, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        for word in shlex.split(re.sub(r"-isystem[ =]", "-isystem", entry["command"])):
            if word.startswith(("-I", "-isystem")):
                folders[word] = None
            elif word.startswith("-D") and word not in ("-DGRADUS_CUDA_EMULATOR", "-DNDEBUG", "-DNB_BUILD"):
                macros.setdefault(word.split("=")[0], word)
    macros.pop("-DGRADUS_EXTENSIONS", None)
    return ["-std=c++20", "-march=native", "-w", "-Itests/fuzz", "-Iapps/examples", *folders, *macros.values()]


def main(build: Path) -> int:
    listed = subprocess.run(["git", "ls-files", "*.hpp", "*.cpp"], check=True, stdout=subprocess.PIPE, text=True)
    units: dict[str, list[Path]] = {"product": [], "tests": [], "emulator": []}
    for name in sorted(listed.stdout.splitlines(), key=lambda name: name.endswith(".cpp")):
        # An exercise's starter defines the functions of its solution, so it needs another unit.
        is_test = name.startswith("tests/") or name.endswith("/exercise.cpp")
        unit = "emulator" if name.startswith(ON_THE_EMULATOR) else "tests" if is_test else "product"
        if name not in LEFT_OUT:
            units[unit].append(Path(name))

    def passes(unit: str) -> bool:
        source = build / f"tidy_{unit}.cpp"
        source.write_text(joined(units[unit]), encoding="utf-8")
        extra = ["-DGRADUS_CUDA_EMULATOR", "-iquote", "tests/emulator/include"] if unit == "emulator" else []
        command = [
            "clang-tidy-16",
            "--quiet",
            "--config-file=.clang-tidy",
            str(source),
            "--",
            *flags_of(build),
            *extra,
        ]
        return subprocess.run(command).returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(passes, units))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
