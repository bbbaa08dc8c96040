"""Checks the manual: docs.py COMPILER FLAG...

A link must lead somewhere. A block of C++ must be an excerpt of a source file, or else compile by itself.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")


def tracked(*patterns: str) -> dict[Path, str]:
    listed = subprocess.run(["git", "ls-files", *patterns], check=True, stdout=subprocess.PIPE, text=True).stdout
    return {Path(name): Path(name).read_text(encoding="utf-8") for name in listed.splitlines()}


def leads_somewhere(page: Path, target: str, anchor: str) -> bool:
    path = page.parent / target if target else page
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def main(compiler: list[str]) -> int:
    sources = "".join("".join(tracked("*.hpp", "*.cpp").values()).split())
    includes = ["#include <gradus/gradus.hpp>"]
    units: list[str] = []
    broken: list[str] = []
    for page, text in tracked("*.md").items():
        prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
        broken += [
            f"{page}: no {'#'.join(link)}" for link in LINK.findall(prose) if not leads_somewhere(page, *link)
        ]
        for block in BLOCK.finditer(text):
            if "".join(block[1].split()) in sources:
                continue
            includes += INCLUDE.findall(block[1])
            place = f'#line {text.count(chr(10), 0, block.start()) + 2} "{page}"'
            prelude = "" if INCLUDE.search(block[1]) else "using namespace gradus;"
            units.append(f"namespace block{len(units)} {{ {prelude}\n{place}\n{INCLUDE.sub('', block[1])}}}")
    print(*broken, sep="\n", file=sys.stderr)
    command = [*compiler, "-std=c++20", "-fsyntax-only", "-Wno-return-type", "-x", "c++", "-"]
    return subprocess.run(command, input="\n".join(includes + units), text=True).returncode or len(broken)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
