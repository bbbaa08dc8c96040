"""Compiles each header by itself, with warnings as errors: headers.py ROOT CLANG [FLAG...].

Parsing takes most of the time, so each header is precompiled on top of the largest header that it includes.
"""

import functools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from layering import includes_of

LARGE = {"gradus/backend/cpu/eigen_core.hpp": 60, "nlohmann/json.hpp": 40}  # In ordinary headers
FOR_NVCC_ALONE = "gradus/backend/cuda/intrinsics.hpp"


def main(root: Path, compiler: list[str], scratch: Path) -> int:
    @functools.cache
    def reached(header: str) -> frozenset[str]:
        direct = includes_of(root / header) if (root / header).exists() else []
        return frozenset(direct).union(*map(reached, direct))

    def size(header: str) -> int:
        return sum(LARGE.get(each, 1) for each in reached(header) | {header})

    def compiles(header: str) -> bool:
        stub = scratch / header.replace("/", "-")
        stub.write_text(f"#include <{header}>\n")
        base = max(sorted(reached(header) & set(headers)), key=size, default=None)
        has_base = base is not None and results[base].result()
        flags = ["-include-pch", f"{scratch / str(base).replace('/', '-')}.pch"] if has_base else []
        command = [*compiler, *flags, "-fpch-instantiate-templates", "-x", "c++-header", stub, "-o", f"{stub}.pch"]
        return subprocess.run(command).returncode == 0

    headers = sorted({str(path.relative_to(root)) for path in root.rglob("*.hpp")} - {FOR_NVCC_ALONE})
    results: dict[str, Future[bool]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for header in sorted(headers, key=size):  # So a header's base starts before it.
            results[header] = pool.submit(compiles, header)
    failed = [header for header in headers if not results[header].result()]
    print(f"{len(headers) - len(failed)} of {len(headers)} headers compile alone", *failed, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = [*sys.argv[2:], f"-I{sys.argv[1]}", "-std=c++20", "-Wall", "-Wextra", "-Werror"]
        sys.exit(main(Path(sys.argv[1]), command, Path(folder)))
