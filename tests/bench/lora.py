"""LoRA beside `transformers` with `peft`: lora.py APPS [--steps N] [--modes ...].

Both start from one adapter, and train on the same four rows of 256 tokens at every step.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M"
ROWS, CONTEXT, RANK, LR = 4, 256, 8, 2e-4
MANUAL = Path(__file__).resolve().parents[2] / "docs"


def train_with_peft(folder: Path, steps: int, mode: str) -> None:
    import peft
    import tokenizers
    import torch
    import transformers

    tokenizer = tokenizers.Tokenizer.from_pretrained(MODEL)
    lines = (folder / "rows.jsonl").read_text().splitlines()
    ids = torch.tensor([tokenizer.encode(json.loads(line)["completion"]).ids[: CONTEXT + 1] for line in lines])
    base: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, use_cache=False)
    model: Any = peft.PeftModel.from_pretrained(base, folder / "start" / "adapter", is_trainable=True).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=LR, betas=(0.9, 0.99), weight_decay=0, fused=True)

    def loss_of() -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in mode):
            logits = model(ids[:, :-1]).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), ids[:, 1:].flatten())

    forward = torch.compile(loss_of) if "compile" in mode else loss_of
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        loss = forward()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    print(json.dumps({"losses": losses, "tokens_per_s": ROWS * CONTEXT / statistics.median(seconds[1:])}))


def measured(command: list[object], keeps_memory: bool = False) -> dict[str, Any]:
    """What the command prints, with its peak resident memory."""
    # By default glibc returns large blocks to the system, which costs PyTorch page faults in every step.
    tuning = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)} if keeps_memory else {}
    with subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.PIPE, env=os.environ | tuning
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return dict(json.loads(output), peak_mb=usage.ru_maxrss / 1000)


def compare(apps: Path, folder: Path, steps: int, modes: list[str], flags: list[str]) -> None:
    pages = [(MANUAL / name).read_text()[:3000] for name in ("data.md", "training.md", "autograd.md", "dsmfn.md")]
    rows = folder / "rows.jsonl"
    rows.write_text("".join(json.dumps({"prompt": "", "completion": page}) + "\n" for page in pages))
    copy = shutil.copy(rows, folder / "copy.jsonl")  # A file that --val names is never trained on.
    train: list[object] = [apps / "train_gpt", "--init", MODEL, "--data", rows, "--val", copy, "--json"]
    train += f"--context {CONTEXT} --batch {ROWS} --lora {RANK} --lr {LR} --dtype f32 --sample-tokens 0".split()
    train += ["--truncate", "--warmup", 0, "--decay", "none", "--clip", 0, "--weight-decay", 0, *flags]
    measured([*train, "--steps", 0, "--out", folder / "start"])
    ours = measured([*train, "--steps", steps, "--out", folder / "run"])
    metrics = [json.loads(line) for line in (folder / "run" / "metrics.jsonl").read_text().splitlines()]
    losses = [line["loss"] for line in metrics if "loss" in line]
    print(f"Gradus: {ours['tokens_per_s']:.0f} tokens/s, {ours['peak_mb']:.0f} MB, last loss {losses[-1]:.4f}")
    for mode in modes:
        theirs = measured([sys.executable, __file__, folder, "--steps", steps, "--worker", mode], "malloc" in mode)
        error = max(abs(a - b) for a, b in zip(losses, theirs["losses"], strict=True))
        print(
            f"peft, {mode}: {theirs['tokens_per_s']:.0f} tokens/s, {theirs['peak_mb']:.0f} MB; Gradus has "
            f"{ours['tokens_per_s'] / theirs['tokens_per_s']:.2f} times the speed, "
            f"{ours['peak_mb'] / theirs['peak_mb']:.2f} times the memory, and losses within {error:.1e}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--modes", nargs="*", default=["eager", "compile-malloc"], help="of compile, bf16, malloc")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options, more = parser.parse_known_args()
    if options.worker:
        train_with_peft(options.apps, options.steps, options.worker)
    else:
        with tempfile.TemporaryDirectory() as work:
            compare(options.apps, Path(work), options.steps, options.modes, more)
