"""nanoGPT's CPU recipe, for timing: torch_recipe.py TEXT prints the validation loss and the seconds of training.

It is the `tiny` model without biases, for 2,000 steps of AdamW on the characters of the first 90% of the text.
"""

import math
import sys
import time
from pathlib import Path

import torch
from torch_gpt import Gpt
from torch_step import WORKLOADS

STEPS, WARMUP, PEAK_RATE, LAST_RATE = 2000, 100, 1e-3, 1e-4


def rate(step: int) -> float:
    if step < WARMUP:
        return PEAK_RATE * (step + 1) / WARMUP
    return LAST_RATE + (PEAK_RATE - LAST_RATE) * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))) / 2


def main(text: str) -> None:
    torch.manual_seed(0)
    shape = WORKLOADS["tiny"]
    ids = torch.tensor([ord(letter) for letter in text]).unique(return_inverse=True)[1]
    train, validation = ids.tensor_split([len(ids) * 9 // 10])
    model = Gpt(shape)
    for module in model.modules():
        if hasattr(module, "bias"):
            module.register_parameter("bias", None)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    windows = train.unfold(0, shape.context + 1, 1)
    start = time.perf_counter()
    for step in range(STEPS):
        for group in optimizer.param_groups:
            group["lr"] = rate(step)
        batch = windows[torch.randint(len(windows), (shape.batch,))]
        model(batch[:, :-1], batch[:, 1:]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    seconds = time.perf_counter() - start

    scored = validation.unfold(0, shape.context + 1, shape.context)
    with torch.no_grad():
        print(f"Validation loss {model(scored[:, :-1], scored[:, 1:]):.4f}, after {seconds:.1f} s of training")


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_text(encoding="utf-8"))
