"""Compiles each header by itself, with warnings as errors: headers.py ROOT CLANG [FLAG...].

The large headers that a header reaches are precompiled, since parsing them takes most of the time.
"""

import functools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layering import includes_of

# From small to large. A header starts from the last of these that it reaches, and from JSON if it reaches that.
BASES = (
    "gradus/core/error.hpp",
    "gradus/kernels/real.hpp",
    "gradus/io/file.hpp",
    "gradus/backend/cuda/stream.hpp",
    "gradus/backend/cpu/simd.hpp",
    "gradus/backend/cpu/copy.hpp",
    "gradus/tensor/memory.hpp",
    "gradus/ops/operators.hpp",
)
JSON = "nlohmann/json.hpp"
FOR_NVCC_ALONE = "gradus/backend/cuda/intrinsics.hpp"


def main(root: Path, compiler: list[str], scratch: Path) -> int:
    @functools.cache
    def reached(header: str) -> frozenset[str]:
        direct = includes_of(root / header) if (root / header).exists() else []
        return frozenset(direct).union(*map(reached, direct))

    def prefix_of(header: str) -> tuple[str, ...]:
        bases = [each for each in BASES if each in reached(header)]
        return tuple(each for each in (*bases[-1:], JSON) if each in reached(header))

    def precompile(prefix: tuple[str, ...]) -> list[str]:
        if not prefix:
            return []
        path = scratch / f"{'-'.join(Path(library).stem for library in prefix)}.hpp"
        path.write_text("".join(f"#include <{library}>\n" for library in prefix))
        subprocess.run(
            [*compiler, "-fpch-instantiate-templates", "-x", "c++-header", path, "-o", f"{path}.pch"], check=True
        )
        return ["-include-pch", f"{path}.pch"]

    def compiles(header: str) -> bool:
        command = [*compiler, *flags[prefix_of(header)], "-fsyntax-only", "-x", "c++", "-"]
        return subprocess.run(command, input=f"#include <{header}>\n", text=True).returncode == 0

    headers = sorted({str(path.relative_to(root)) for path in root.rglob("*.hpp")} - {FOR_NVCC_ALONE})
    prefixes = sorted(set(map(prefix_of, headers)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        flags = dict(zip(prefixes, pool.map(precompile, prefixes), strict=True))
        failed = [header for header, passed in zip(headers, pool.map(compiles, headers), strict=True) if not passed]
    print(f"{len(headers) - len(failed)} of {len(headers)} headers compile alone", *failed, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = [*sys.argv[2:], f"-I{sys.argv[1]}", "-std=c++20", "-Wall", "-Wextra", "-Werror"]
        sys.exit(main(Path(sys.argv[1]), command, Path(folder)))
