"""Checks the machine code of the kernels that move most of a step's bytes: check_sass.py [NVCC_FLAG...]

It compiles hot_kernels.cu for sm_90, and fails if a kernel lacks its 128-bit loads or stores, rounds to bf16 in
software, uses local memory, or has too many registers. nvcc, cuobjdump and nvdisasm must be on the path.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

# A kernel's name, with T for float and for bf16: its fewest 128-bit loads and stores, and its most registers.
# A tensor has an access in each pass over it. An SM holds 1,024 threads of 64 registers, and about 600 of 104.
EXPECTED = {
    "MapPack<float, GeluForward, T, T>": (1, 1, 48),
    "MapPack<float, GeluBackward, T, T, T>": (2, 1, 48),
    "MapPack<float, Scaled<float>, T, float>": (1, 1, 48),
    "Norm<T, true>": (5, 1, 64),
    "Norm<T, false>": (3, 1, 64),
    "norm_backward_kernel<T, true>": (4, 3, 80),
    "norm_backward_kernel<T, false>": (4, 2, 80),
    "RowMoments<T>": (2, 0, 64),
    "RowMomentsBackward<T>": (2, 1, 64),
    "CrossEntropy<T>": (4, 2, 64),
    "cross_entropy_kernel<bf16>": (8, 2, 128),
    "column_sums_kernel<T>": (8, 1, 80),
    "Rotate<T>": (5, 3, 104),
    "Gated<Silu, T>": (3, 1, 88),
    "GatedBackward<Silu, T>": (6, 2, 104),
    "StripOfRows<float, GatedBackward<Silu, T>>": (7, 4, 104),
    "SumColumnPieces<T>": (3, 1, 80),
    "GatherRows<float, T>": (1, 1, 64),
    "scatter_kernel<T, float>": (2, 1, 64),
    "GradientSquares<float>": (1, 0, 64),
    "AdamWUpdate<float>": (4, 3, 80),
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def short_name(symbol: str) -> str:
    name = re.sub(r"std::integer_sequence<[^>]*>, |\w+::|^void | const|\(.*", "", output_of("c++filt", symbol))
    return re.sub(r"^(?:rows_kernel<float, |each_kernel<)(.*)>$", r"\1", name.strip().replace(" >", ">"))


def faults_in(cubin: Path) -> list[str]:
    expected = {re.sub(r"\bT\b", t, name): limits for name, limits in EXPECTED.items() for t in ("bf16", "float")}
    registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", output_of("cuobjdump", "-res-usage", cubin)))
    faults = []
    print("loads stores registers  kernel")
    for code in output_of("cuobjdump", "-sass", cubin).split("Function : ")[1:]:
        symbol = code.split()[0]
        name = short_name(symbol)
        if name not in expected:
            continue
        fewest_loads, fewest_stores, most_registers = expected.pop(name)
        loads, stores = (len(re.findall(rf"\b{opcode}\.E\.128\b", code)) for opcode in ("LDG", "STG"))
        print(f"{loads:5} {stores:6} {registers[symbol]:>9}  {name}")
        if loads < fewest_loads or stores < fewest_stores:
            faults.append(f"{name} needs {fewest_loads} loads and {fewest_stores} stores of 128 bits")
        if "STG.E.U16" in code and "F2FP.BF16" not in code:
            faults.append(f"{name} rounds to bf16 in software")
        if re.search(r"\b(LDL|STL)\b", code):
            faults.append(f"{name} uses local memory")
        if int(registers[symbol]) > most_registers:
            faults.append(f"{name} has more than {most_registers} registers")
    return faults + [f"{name} was not compiled" for name in expected]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "hot_kernels.cubin"
        flags = [*sys.argv[1:], "-std=c++20", "-arch=sm_90", "-cubin", f"-I{HERE.parents[2] / 'include'}"]
        output_of("nvcc", *flags, HERE / "hot_kernels.cu", "-o", cubin)
        faults = faults_in(cubin)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
