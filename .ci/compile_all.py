"""Compiles every file of a build with another compiler, and links nothing: compile_all.py BUILD COMPILER..."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def portable_flags(command: str) -> list[str]:
    """The flags that every compiler knows. The rest may suit only the one that the build was made for."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std=", "-Wno-unused"))]


def main(build: Path, compiler: list[str]) -> int:
    commands: dict[str, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        flags = portable_flags(entry["command"])
        # The embedded files do not exist yet, and a file that is built in several ways is compiled in the first.
        if Path(entry["file"]).exists():
            commands.setdefault(entry["file"], [*compiler, "-Wall", "-Wextra", "-Werror", *flags, entry["file"]])

    def compiles(file: str) -> bool:
        return subprocess.run(commands[file]).returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = [file for file, passed in zip(commands, pool.map(compiles, commands), strict=True) if not passed]
    print(f"{len(commands) - len(failed)} of {len(commands)} files compile", *failed, sep="\n")
    return 1 if failed or not commands else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
