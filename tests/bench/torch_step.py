"""Time PyTorch on one full training step (forward, backward, clip, AdamW) and print JSON."""

import argparse
import dataclasses
import json
import resource
import statistics
import time

import torch
from torch_gpt import Gpt, Shape

# apps/bench/main.cpp has the same table.
WORKLOADS = {
    "tiny": Shape("gpt2", "gelu", 4, 128, 4, 512, 65, 12, 64),
    "small-swiglu": Shape("llama", "swiglu", 6, 256, 4, 768, 8192, 8, 256),
    "small-dsmfn": Shape("llama", "dsmfn", 6, 256, 4, 768, 8192, 8, 256),
    "long": Shape("llama", "swiglu", 4, 256, 4, 768, 8192, 1, 2048),
    "gpt2-124m": Shape("gpt2", "gelu", 12, 768, 12, 3072, 50257, 4, 64),
    "gpu-gpt2-124m": Shape("gpt2", "gelu", 12, 768, 12, 3072, 50257, 64, 1024),
    "gpu-swiglu-124m": Shape("llama", "swiglu", 12, 768, 12, 2048, 50257, 64, 1024),
    "gpu-dsmfn-124m": Shape("llama", "dsmfn", 12, 768, 12, 2048, 50257, 64, 1024),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    shape = WORKLOADS[args.workload]
    padding = -shape.vocab % 64 if args.device == "cuda" else 0  # As its users do: 50,257 becomes 50,304.
    model = Gpt(dataclasses.replace(shape, vocab=shape.vocab + padding)).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.1, fused=True)
    forward = torch.compile(model) if args.compile else model

    def timed_step() -> float:
        start = time.perf_counter()
        ids = torch.randint(shape.vocab, (shape.batch, shape.context + 1), device=args.device)
        with torch.autocast(args.device, torch.bfloat16, enabled=args.dtype == "bf16"):
            loss = forward(ids[:, :-1], ids[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - start

    for _ in range(3):
        timed_step()
    times: list[float] = []
    while sum(times) < args.seconds or len(times) < 5:
        times.append(timed_step())

    tokens_per_s = shape.batch * shape.context / statistics.median(times)
    parameters = sum(p.numel() for p in model.parameters())
    flops_per_token = 6 * parameters + 6 * shape.layers * shape.dim * shape.context
    report = {
        **vars(args),
        "torch": torch.__version__,
        "parameters": parameters,
        "tokens_per_s": round(tokens_per_s),
        "gflops": round(tokens_per_s * flops_per_token / 1e9),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "device_mb": torch.cuda.max_memory_reserved() >> 20 if args.device == "cuda" else None,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
