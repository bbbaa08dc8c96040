"""Fails if g++ and nvcc lay a lambda of our headers out differently: closures.py NVCC FLAG...

A program with CUDA links objects from both, and the linker keeps either's copy of an inline function. nvcc rewrites
f(x) as this->f(x), so `[&]` captures `this` before x there, and after it in g++. `[&, this]` fixes the order.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Captures = tuple[str, ...]
ENTRY = re.compile(r" <(\d+)><\w+>: Abbrev Number: \d+(?: \((\w+)\))?")


def closures(compiler: list[str], source: Path) -> list[tuple[Captures, int]]:
    """Each closure's captures in their order, and its line. g++ names a capture of x `__x`."""
    output = source.with_name(Path(compiler[0]).name + ".o")
    subprocess.run([*compiler, "-std=c++20", "-g", "-c", str(source), "-o", str(output)], check=True)
    members: dict[int, list[str]] = defaultdict(list)
    lines: dict[int, int] = {}
    path: list[tuple[str, int]] = []
    with subprocess.Popen(["readelf", "--debug-dump=info", output], stdout=subprocess.PIPE, text=True) as dump:
        for number, line in enumerate(dump.stdout or ()):
            if entry := ENTRY.match(line):
                path[int(entry[1]) :] = [(entry[2], number)]
            elif path and path[-1][0] == "DW_TAG_member" and any(tag == "DW_TAG_subprogram" for tag, _ in path):
                if "DW_AT_name" in line and (name := line.split()[-1]).startswith("__"):
                    members[path[-2][1]].append(name.removeprefix("__"))
                elif "DW_AT_decl_line" in line:
                    lines.setdefault(path[-2][1], int(line.split()[-1], 0))
    return [(tuple(names), lines.get(struct, 0)) for struct, names in members.items()]


def main(nvcc: str, flags: list[str]) -> int:
    headers = [*Path("include").rglob("*.hpp"), *Path("apps").rglob("*.hpp")]
    keep = "-fkeep-inline-functions"
    compilers = [["g++", keep, *flags], [nvcc, "-x", "cu", "-w", f"-Xcompiler={keep}", *flags]]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        source = Path(folder, "headers.cpp")
        source.write_text("".join(f'#include "{path.resolve()}"\n' for path in sorted(headers) if is_shared(path)))
        plain, rewritten = pool.map(closures, compilers, [source, source])
    ours, theirs = (Counter(captures for captures, _ in found) for found in (plain, rewritten))
    lost, reordered = ours - theirs, {frozenset(captures) for captures in theirs - ours}
    moved = [(captures, line) for captures, line in plain if captures in lost and set(captures) in reordered]
    for captures, line in moved:
        print(f"near line {line} of a header, a lambda that captures {', '.join(captures)}")
    print(f"{len(moved)} of {len(plain)} closures differ")
    return 1 if moved or not plain or not rewritten else 0


def is_shared(header: Path) -> bool:
    """Whether both compilers may meet it in one program."""
    return "cuda" not in str(header) and not {"compiled", "instances", "examples"} & set(header.parts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
