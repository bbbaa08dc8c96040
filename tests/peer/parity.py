"""From equal weights, Gradus must compute what PyTorch does. Usage: parity.py PATH_OF_PARITY_RUN"""

import copy
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from reference_gpt import Config, Dsmfn, Gpt
from safetensors.torch import load_file, save_file
from torch import Tensor

Tensors = dict[str, Tensor]

TOLERANCE = 1e-4
# Muon iterates in bf16, and each of its five rounds rounds three products to 2^-9.
MUON_TOLERANCE = 15 * 2**-9
# A bias on the keys moves all of a query's scores alike. Its gradient is zero, and both sides hold only rounding.
WITHOUT_GRADIENT = "k_proj.bias"

PLAIN = "score_lr=0.01:router_stats=input:router_lr=0"
MODELS = {
    "gpt2": Config("gpt2", "gelu", kv_heads=4),
    "llama": Config("llama", "swiglu", kv_heads=2),
    "modern": Config("llama", "swiglu", kv_heads=2, bigrams=301),
    "dsmfn": Config("llama", "dsmfn", kv_heads=2),
    "dsmfn concat": Config("llama", f"dsmfn:mask=learned:combine=concat:{PLAIN}", kv_heads=2),
    "dsmfn sum": Config("llama", f"dsmfn:mask=learned:combine=sum:{PLAIN}", kv_heads=4),
    "dsmfn soft": Config("llama", "dsmfn:width=full:combine=sum:router=both:router_lr=0", kv_heads=2),
    "dsmfn l1": Config("llama", f"dsmfn:mask=real:l1=100:{PLAIN}", kv_heads=2),
    "dsmfn top 1": Config("llama", f"dsmfn:width=full:active=1:router=linear:balance=0.3:{PLAIN}", kv_heads=2),
    "dsmfn top 2": Config("llama", f"dsmfn:mask=learned:active=2:combine=sum:router=both:{PLAIN}", kv_heads=2),
}


@dataclass(frozen=True)
class Recipe:
    steps: int = 20
    freeze_step: int = 10
    batch: int = 5
    adamw_lr: float = 3e-3
    muon_lr: float = 1e-2
    # Adam divides by a gradient's size. Below eps, that would blow rounding errors up to whole steps.
    eps: float = 1e-6
    weight_decay: float = 0.1
    max_norm: float = 0.5


RECIPE = Recipe()


def dsmfn_layers(model: Gpt) -> list[Dsmfn]:
    return [module for module in model.modules() if isinstance(module, Dsmfn)]


def make_optimizers(model: Gpt, *, muon: bool) -> list[torch.optim.Optimizer]:
    matrices, scores, routers, rest = [], [], [], []
    for name, parameter in model.named_parameters():
        if name.endswith("mask_scores"):
            scores.append(parameter)
        elif ".router_" in name and dsmfn_layers(model)[0].router_lr:
            routers.append(parameter)
        elif muon and name.endswith("_proj.weight"):
            matrices.append(parameter)
        else:
            rest.append(parameter)
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(rest, lr=RECIPE.adamw_lr, eps=RECIPE.eps, weight_decay=RECIPE.weight_decay)
    ]
    if scores:
        optimizers.append(torch.optim.Adam(scores, lr=dsmfn_layers(model)[0].score_lr))
    if routers:
        optimizers.append(torch.optim.Adam(routers, lr=dsmfn_layers(model)[0].router_lr))
    if matrices:
        optimizers.append(torch.optim.Muon(matrices, lr=RECIPE.muon_lr, weight_decay=RECIPE.weight_decay))
    return optimizers


def step_skipping_idle_rows(model: Gpt, optimizer: torch.optim.Optimizer) -> None:
    """A row of a sparse table that has no gradient keeps its weights and its moments."""
    kept = []
    for name, table in model.named_parameters():
        if name.endswith(("bigrams", "embed_values")) and table.grad is not None:
            moments = [value for value in optimizer.state.get(table, {}).values() if value.ndim == 2]
            kept += [(tensor, tensor.clone(), table.grad.any(1, True)) for tensor in (table.detach(), *moments)]
    optimizer.step()
    for tensor, before, is_used in kept:
        tensor.copy_(tensor.where(is_used, before))


def mask_zeros(layer: Dsmfn, optimizers: list[torch.optim.Optimizer]) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Units whose real mask has reached 0 lose their momentum, and keep their weights from here on."""
    layer.mask.copy_(layer.mask_scores != 0)
    assert 0.1 < layer.mask.mean() < 0.9
    for weight, live in layer.live_weights():
        for optimizer in optimizers:
            for name in {"exp_avg", "momentum_buffer"} & optimizer.state.get(weight, {}).keys():
                optimizer.state[weight][name].mul_(live)
    return [(weight, live, weight.detach().clone()) for weight, live in layer.live_weights()]


def trained(initial: Gpt, task: Tensors, *, muon: bool) -> Tensors:
    model = copy.deepcopy(initial)
    optimizers = make_optimizers(model, muon=muon)
    sparse = dsmfn_layers(model)
    masked = [(weight, live, weight.detach().clone()) for layer in sparse for weight, live in layer.live_weights()]
    for step in range(RECIPE.steps):
        for layer in sparse:
            layer.mask_scores.requires_grad_(step < RECIPE.freeze_step)
            if layer.l1 and step == RECIPE.freeze_step:
                masked += mask_zeros(layer, optimizers)
        model.zero_grad()
        torch.autograd.backward(model.loss(task["ids"][step], task["targets"][step]))
        torch.nn.utils.clip_grad_norm_(model.parameters(), RECIPE.max_norm)
        for optimizer in optimizers:
            step_skipping_idle_rows(model, optimizer)
        for layer in sparse:
            if layer.l1 and step < RECIPE.freeze_step:
                layer.shrink_mask(step / RECIPE.steps)
        for weight, live, start in masked:  # A masked unit's weights do not decay.
            weight.detach().copy_(weight.detach().where(live, start))
    return {name: parameter.detach() for name, parameter in model.named_parameters()}


def run_gradus(program: str, config: Config, model: Gpt, task: Tensors) -> Tensors:
    settings = {key: str(value) for key, value in (asdict(config) | asdict(RECIPE)).items()}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(model.state_dict(), folder / "weights.safetensors")
        save_file(task, folder / "task.safetensors", settings)
        subprocess.run([program, name], check=True)
        return load_file(folder / "results.safetensors")


def largest_error(actual: Tensor, expected: Tensor) -> Tensor:
    return (actual - expected).abs().max() / expected.abs().max()


def compare(program: str, config: Config) -> list[tuple[str, float, float]]:
    """What was compared, the worst relative error of any of its tensors, and the limit."""
    torch.manual_seed(0)
    model = Gpt(config)
    # Each token is near the one before, so that there is something to learn.
    text = torch.randint(4, (RECIPE.steps, RECIPE.batch, config.context + 1)).cumsum(-1) % config.vocab
    task = {"ids": text[..., :-1].contiguous(), "targets": text[..., 1:].contiguous()}
    ours = run_gradus(program, config, model, task)
    adamw, muon = trained(model, task, muon=False), trained(model, task, muon=True)
    torch.autograd.backward(model.loss(task["ids"][0], task["targets"][0]))
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}

    errors: dict[str, list[Tensor]] = {"logits": [], "gradients": [], "adamw": [], "muon": []}
    errors["logits"].append(largest_error(ours["logits"], model(task["ids"][0]).detach()))
    for name, start in model.named_parameters():
        if name.endswith(WITHOUT_GRADIENT):
            scale = gradients[name.replace("k_proj", "q_proj")].abs().max()
            errors["gradients"].append(ours[f"gradient/{name}"].abs().max() / scale)
            continue
        errors["gradients"].append(largest_error(ours[f"gradient/{name}"], gradients[name]))
        errors["adamw"].append(largest_error(ours[f"adamw/{name}"], adamw[name]))
        # Against the distance moved, since the weights themselves would agree this well without training.
        errors["muon"].append((ours[f"muon/{name}"] - muon[name]).norm() / (muon[name] - start.detach()).norm())
    if "active=" in config.ffn:  # Muon's rounding in bf16 sends tokens to other branches, and the two runs part.
        del errors["muon"]
    return [
        (kind, torch.stack(found).max().item(), MUON_TOLERANCE if kind == "muon" else TOLERANCE)
        for kind, found in errors.items()
    ]


def main() -> int:
    torch.set_num_threads(1)
    failures = 0
    for name, config in MODELS.items():
        for kind, error, limit in compare(sys.argv[1], config):
            passes = error <= limit
            failures += not passes
            print(f"{name:13} {kind:10} {error:.1e}  {'ok' if passes else f'FAILED: the limit is {limit:.1e}'}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
