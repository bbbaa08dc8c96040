"""Checks that each folder of include/gradus includes only what it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOMS = ["core", "kernels", "backend", "autograd", "ops", "nn", "optim", "check", "io", "data", "train"]
ENGINE = ROOMS[: ROOMS.index("check") + 1]
ENGINE_LIBRARIES = ("Eigen/", "fmt/")
SYSTEM_HEADERS = (
    "sys/",
    "unistd.h",
    "pthread.h",
    "fnmatch.h",
    "sched.h",
    "xmmintrin.h",
    "immintrin.h",
    "sanitizer/",
)
CUDA_HEADERS = ("cuda", "cublas")
NOT_IN_KERNELS = ("Eigen/", "thread", "mutex", "atomic")


def fault(source: Path, header: str) -> str | None:
    """Why `source`, relative to include/gradus, may not include `header`."""
    room = source.parts[0] if len(source.parts) > 1 else ENGINE[-1]
    if room not in ROOMS:
        return "its folder is not a known room"
    if header.startswith("gradus/"):
        other = header.split("/")[1]
        return None if other in ROOMS[: ROOMS.index(room) + 1] else f"{room} comes before {other}"
    if room in ("core", "kernels") and header.startswith("Eigen/"):
        return "Eigen belongs in the backend"
    if room == "kernels" and header.startswith(NOT_IN_KERNELS):
        return "kernels know nothing of threads"
    if header.startswith(CUDA_HEADERS):
        return None if source.parts[:2] == ("backend", "cuda") else "CUDA belongs in backend/cuda"
    is_standard = "." not in header and "/" not in header
    if room in ENGINE and not (is_standard or header.startswith(ENGINE_LIBRARIES + SYSTEM_HEADERS)):
        return "the engine depends on Eigen and fmt alone"
    return None


def includes_of(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', path.read_text(encoding="utf-8"), re.MULTILINE)


def faults(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.hpp")):
        for header in includes_of(path):
            if reason := fault(path.relative_to(root), header):
                yield f"{path} includes {header}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
