"""Times our training step beside PyTorch's best, in one run, and prints a table.

PyTorch's best is the fastest of the given Pythons, eager or compiled. Ours runs before and after them, and the mean
counts, so that a drifting machine favours neither.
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
    before = run([args.bench, *flags, "--json"])
    peers = [
        run([python, "-B", step, *flags, *mode]) | {"python": python} for python in args.python for mode in modes
    ]
    after = run([args.bench, *flags, "--json"])
    best = max(peers, key=lambda peer: peer["tokens_per_s"])
    memory = "device_mb" if args.device == "cuda" else "peak_rss_mb"
    return {
        "workload": workload,
        "dtype": dtype,
        "ours": statistics.mean([before["tokens_per_s"], after["tokens_per_s"]]),
        "gflops": statistics.mean([before["gflops"], after["gflops"]]),
        "theirs": best["tokens_per_s"],
        "best": f"{Path(best['python']).parent.parent.name}, {'compiled' if best['compile'] else 'eager'}",
        "our_mb": after[memory],
        "their_mb": min(peer[memory] for peer in peers),
    }


def table(rows: list[Report], peaks: Report) -> str:
    lines = [
        "| Workload | dtype | Tokens/s | PyTorch's best | Ratio | Share of peak | Peak MB | PyTorch's | Ratio |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        peak = peaks.get(f"{row['dtype']}_gflops")
        lines.append(
            f"| `{row['workload']}` | {row['dtype']} | {row['ours']:,.0f} | {row['theirs']:,.0f} ({row['best']}) "
            f"| {row['ours'] / row['theirs']:.2f} | {format(row['gflops'] / peak, '.0%') if peak else ''} "
            f"| {row['our_mb']:,} | {row['their_mb']:,} | {row['our_mb'] / row['their_mb']:.2f} |"
        )
    return "\n".join(lines)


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
    parser.add_argument("--python", nargs="+", required=True, help="interpreters that have a build of PyTorch")
    parser.add_argument("--workloads", nargs="+", default=CPU_WORKLOADS)
    parser.add_argument("--dtypes", nargs="+", default=["f32", "bf16"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--torch", choices=["eager", "compiled", "both"], default="both")
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--seconds", default="5")
    parser.add_argument("--chart", type=Path, help="also write the ratios to this SVG file")
    args = parser.parse_args()

    peaks = run([args.bench, "peak", "--threads", args.threads, "--json"]) if args.device == "cpu" else {}
    rows = [compare(workload, dtype, args) for workload in args.workloads for dtype in args.dtypes]
    if peaks:
        print(f"FMA peak: {peaks['f32_gflops']:.0f} GFLOP/s in f32 and {peaks['bf16_gflops']:.0f} in bf16\n")
    print(table(rows, peaks))
    if args.chart:
        args.chart.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
