"""Times our training step beside the release's and PyTorch's best, in one run, and prints a table.

PyTorch's best is the fastest of the given Pythons, eager or compiled. Ours and the release's take turns before
and after them, and the medians count, so that a drifting machine favours none.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

CPU_WORKLOADS = ["tiny", "small-swiglu", "small-dsmfn", "long", "gpt2-124m"]
Report = dict[str, Any]


def run(command: list[str]) -> Report:
    # These would force OpenBLAS onto kernels other than the ones it picks for the CPU.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    print(*command, file=sys.stderr)
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    report: Report = json.loads(output.splitlines()[-1])
    return report


def compare(workload: str, dtype: str, args: argparse.Namespace) -> Report:
    flags = [
        workload,
        "--dtype",
        dtype,
        "--device",
        args.device,
        "--threads",
        args.threads,
        "--seconds",
        args.seconds,
    ]
    step = str(Path(__file__).with_name("torch_step.py"))
    modes = {"eager": [[]], "compiled": [["--compile"]], "both": [[], ["--compile"]]}[args.torch]
    ours: list[Report] = []
    released: list[Report] = []

    def take_turns() -> None:
        for _ in range(args.turns):
            ours.append(run([args.bench, *flags, "--json"]))
            if args.release:
                released.append(run([args.release, *flags, "--json"]))

    take_turns()
    peers = [
        run([python, "-B", step, *flags, *mode]) | {"python": python} for python in args.python for mode in modes
    ]
    take_turns()
    memory = "device_mb" if args.device == "cuda" else "peak_rss_mb"
    speeds = [report["tokens_per_s"] for report in ours]
    row = {"workload": workload, "dtype": dtype, "ours": statistics.median(speeds), "our_mb": ours[-1][memory]}
    if args.device == "cpu":
        row["share"] = statistics.median(report["gflops"] / report["peak_gflops"] for report in ours)
    if released:
        turns = zip(speeds, released, strict=True)
        row["over_release"] = statistics.median(speed / report["tokens_per_s"] for speed, report in turns)
    if peers:
        best = max(peers, key=lambda peer: peer["tokens_per_s"])
        row["theirs"] = best["tokens_per_s"]
        row["best"] = f"{Path(best['python']).parent.parent.name}, {'compiled' if best['compile'] else 'eager'}"
        row["their_mb"] = min(peer[memory] for peer in peers)
    return row


def cells(row: Report) -> dict[str, str]:
    found = {"Workload": f"`{row['workload']}`", "dtype": row["dtype"], "Tokens/s": f"{row['ours']:,.0f}"}
    if "over_release" in row:
        found["Over the release"] = f"{row['over_release']:.2f}"
    if "share" in row:
        found["Share of peak"] = f"{row['share']:.0%}"
    found["Peak MB"] = f"{row['our_mb']:,}"
    if "theirs" in row:
        found["PyTorch's best"] = f"{row['theirs']:,.0f} ({row['best']})"
        found["Speed over it"] = f"{row['ours'] / row['theirs']:.2f}"
        found["Memory over PyTorch's"] = f"{row['our_mb'] / row['their_mb']:.2f}"
    return found


def table(rows: list[Report]) -> str:
    headings = list(cells(rows[0]))
    lines = [headings, ["---", "---"] + ["--:"] * (len(headings) - 2), *(list(cells(row).values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: list[Report]) -> str:
    """The speed ratios as bars, in colours that show on light and on dark pages."""
    left, unit = 150, 420 / max(row["ours"] / row["theirs"] for row in rows)
    height = 24 * len(rows) + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 {height}" '
        'font-family="sans-serif" font-size="13" fill="#777">'
    ]
    for index, row in enumerate(rows):
        ratio, top = row["ours"] / row["theirs"], 24 * index + 4
        colour = "#0072b2" if row["dtype"] == "f32" else "#e69f00"
        parts += [
            f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{row["workload"]}, {row["dtype"]}</text>',
            f'<rect x="{left}" y="{top}" width="{ratio * unit:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{left + ratio * unit + 6:.0f}" y="{top + 14}">{ratio:.2f}×</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} 0V{height - 22}" stroke="#777" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.0f}" y="{height - 6}" text-anchor="middle">PyTorch\'s best</text></svg>\n',
    ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="our bench program")
    parser.add_argument("--python", nargs="*", default=[], help="interpreters that have a build of PyTorch")
    parser.add_argument("--release", help="the release's bench program")
    parser.add_argument("--workloads", nargs="+", default=CPU_WORKLOADS)
    parser.add_argument("--dtypes", nargs="+", default=["f32", "bf16"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--torch", choices=["eager", "compiled", "both"], default="both")
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--seconds", default="2", help="the length of one turn")
    parser.add_argument("--turns", type=int, default=2, help="before PyTorch's, and as many after")
    parser.add_argument("--chart", type=Path, help="also write the ratios to this SVG file")
    args = parser.parse_args()
    if args.chart and not args.python:
        parser.error("--chart draws the ratios to PyTorch, so it needs --python")

    rows = [compare(workload, dtype, args) for workload in args.workloads for dtype in args.dtypes]
    print(table(rows))
    if args.release:
        ratio = statistics.geometric_mean(row["over_release"] for row in rows)
        print(f"\nOver the release, as a geometric mean: {ratio:.2f}")
    if args.chart:
        args.chart.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
