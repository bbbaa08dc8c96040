"""Checks that each folder of the library and of the apps includes only what it may: layering.py LIBRARY APPS."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOMS = [
    "core",
    "kernels",
    "backend",
    "tensor",
    "autograd",
    "ops",
    "derivatives",
    "nn",
    "optim",
    "check",
    "io",
    "data",
    "train",
    "compiled",
]
COMMON_ROOMS = ["instances", "pages", "cli", "hub", "sources", "settings"]
MOST_FILES = 25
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
CUDA_HEADERS = ("cuda", "cublas", "cudnn", "dlfcn.h")
# Read only under a macro that the user defines.
VENDOR_SEAM = Path("backend/cpu/gemm/gemm_vendor.hpp")
VENDOR_HEADERS = ("Accelerate/", "cblas.h", "oneapi/dnnl/", "dlfcn.h")
NOT_IN_KERNELS = ("Eigen/", "thread", "mutex", "atomic")


def fault(source: Path, header: str) -> str | None:
    """Why `source`, relative to include/gradus, may not include `header`."""
    room = source.parts[0] if len(source.parts) > 1 else ENGINE[-1]
    if room not in ROOMS:
        return "its folder is not a known room"
    if header.startswith("gradus/"):
        other = header.split("/")[1] if header.count("/") > 1 else ENGINE[-1]
        return None if other in ROOMS[: ROOMS.index(room) + 1] else f"{room} comes before {other}"
    if room in ("core", "kernels") and header.startswith("Eigen/"):
        return "Eigen belongs in the backend"
    if room == "kernels" and header.startswith(NOT_IN_KERNELS):
        return "kernels know nothing of threads"
    if source == VENDOR_SEAM and header.startswith(VENDOR_HEADERS):
        return None
    if header.startswith(CUDA_HEADERS):
        return None if source.parts[:2] == ("backend", "cuda") else "CUDA belongs in backend/cuda"
    is_standard = "." not in header and "/" not in header
    if room in ENGINE and not (is_standard or header.startswith(ENGINE_LIBRARIES + SYSTEM_HEADERS)):
        return "the engine depends on Eigen and fmt alone"
    return None


def app_fault(source: Path, header: str, folders: set[str]) -> str | None:
    """Why `source`, relative to apps/, may not include `header`."""
    own, other = source.parts, Path(header).parts
    if other[0] == "..":
        return "a path starts at apps/"
    if other[0] in folders and other[0] not in (own[0], "common"):
        return "an app includes only its own folder and common/"
    if own[0] == other[0] == "common" and len(own) > 2 and len(other) > 2:
        is_below = COMMON_ROOMS.index(other[1]) <= COMMON_ROOMS.index(own[1])
        return None if is_below else f"{own[1]} comes before {other[1]}"
    return None


def includes_of(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', path.read_text(encoding="utf-8"), re.MULTILINE)


def faults(library: Path, apps: Path) -> Iterator[str]:
    folders = {path.name for path in apps.iterdir() if path.is_dir()}
    graph: dict[str, list[str]] = {}
    for folder in (path for root in (library, apps) for path in root.rglob("*") if path.is_dir()):
        if sum(entry.is_file() for entry in folder.iterdir()) > MOST_FILES:
            yield f"{folder} has more than {MOST_FILES} files"
    for root, base in ((library, library.parent), (apps, apps)):
        for path in sorted(root.rglob("*.[hc]pp")):
            source = path.relative_to(root)
            graph[str(path.relative_to(base))] = includes_of(path)
            for header in includes_of(path):
                if reason := fault(source, header) if root == library else app_fault(source, header, folders):
                    yield f"{path} includes {header}: {reason}"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"these include one another: {', '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]), Path(sys.argv[2]))) or 0)
