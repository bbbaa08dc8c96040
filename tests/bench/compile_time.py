"""Times a rebuild after an edit, as a multiple of B: compiling a file that includes Eigen and calls fmt::print.

All cases take turns at -O2, and the fastest round of each counts. The first builds are not timed.
"""

import argparse
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BASELINE = '#include <Eigen/Core>\n#include <fmt/format.h>\nint main() { fmt::print("{}\\n", 1); }\n'
PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(timed CXX)
add_compile_options(-O2 -march=native)
add_subdirectory("{CHECKOUT}" gradus)
foreach(name ten_lines own_layer)
  add_executable(${{name}} ${{name}}.cpp)
  target_link_libraries(${{name}} PRIVATE gradus::compiled)
endforeach()
"""


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def prepare(work: Path, eigen: str) -> dict[str, Callable[[], None]]:
    """Builds everything once, and returns the cases by name."""
    work.mkdir(exist_ok=True)
    for name, text in {"baseline.cpp": BASELINE, "CMakeLists.txt": PROJECT}.items():
        (work / name).write_text(text, encoding="utf-8")
    shutil.copy(CHECKOUT / "tests/bench/ten_lines.cpp", work)
    shutil.copy(CHECKOUT / "tests/bench/own_layer.cpp", work)
    shutil.copy(CHECKOUT / "tests/extension/mine.hpp", work)
    run("cmake", "-S", work, "-B", work / "user", "-G", "Ninja")
    options = [f"-DGRADUS_EXTENSIONS={work / 'mine.hpp'}", "-DGRADUS_CUDA=OFF", "-DGRADUS_TESTS=OFF"]
    run("cmake", "-S", CHECKOUT, "-B", work / "apps", "-G", "Ninja", *options)

    def header_only(source: str) -> Callable[[], None]:
        flags = [
            "-std=c++20",
            "-O2",
            "-march=native",
            "-DFMT_HEADER_ONLY",
            f"-I{CHECKOUT / 'include'}",
            f"-I{eigen}",
        ]
        return lambda: run("c++", *flags, work / source, "-o", work / "program")

    def rebuild(edited: str, build: str, target: str, *command: str) -> Callable[[], None]:
        def case() -> None:
            (work / edited).touch()
            run("cmake", "--build", work / build, "--target", target)
            run(work / build / command[0], *command[1:])

        case()
        return case

    return {
        "B": header_only("baseline.cpp"),
        "Ten lines with one backward pass, header-only": header_only("ten_lines.cpp"),
        "The same, with gradus::compiled": rebuild("ten_lines.cpp", "user", "ten_lines", "ten_lines"),
        "A Gpt with its own layer, with gradus::compiled": rebuild(
            "own_layer.cpp", "user", "own_layer", "own_layer"
        ),
        "An extension header, until train_gpt runs": rebuild(
            "mine.hpp", "apps", "train_gpt", "apps/train_gpt", "-h"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--eigen", default="/usr/include/eigen3", help="the folder that holds Eigen/")
    arguments = parser.parse_args()
    cases = prepare(CHECKOUT / "build-compile-time", arguments.eigen)
    fastest = dict.fromkeys(cases, float("inf"))
    for _ in range(arguments.rounds):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            fastest[name] = min(fastest[name], time.perf_counter() - start)
    for name, seconds in fastest.items():
        print(f"{name:<50}{seconds:6.1f} s{seconds / fastest['B']:6.2f} B")


if __name__ == "__main__":
    main()
