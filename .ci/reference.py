"""Checks that docs/reference has each program's --help: reference.py APPS [--write]."""

import subprocess
import sys
from pathlib import Path

PROGRAMS = [
    "train_gpt",
    "generate",
    "evaluate",
    "prepare",
    "fetch_fineweb",
    "gradcheck",
    "compare_ffn",
    "inspect",
    "bench",
]


def page_of(program: Path) -> str:
    usage = subprocess.run([program, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout
    text = "\n".join(line.rstrip() for line in usage.strip().splitlines())
    return (
        f"# {program.name}\n\n`make docs` writes this page from `{program.name} --help`.\n\n```text\n{text}\n```\n"
    )


def main(apps: Path, writes: bool) -> str | None:
    stale = []
    for name in PROGRAMS:
        path, page = Path(f"docs/reference/{name}.md"), page_of(apps / name)
        if writes:
            path.write_text(page, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != page:
            stale.append(str(path))
    return f"Run `make docs`, since these are out of date: {', '.join(stale)}" if stale else None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] == ["--write"]))
