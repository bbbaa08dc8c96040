"""GPT-2, Llama, DSMFN and the modern switches in plain PyTorch, with the parameter names of Gradus."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Config:
    arch: str
    ffn: str
    kv_heads: int
    heads: int = 4
    dim: int = 40
    hidden: int = 92
    layers: int = 2
    vocab: int = 67
    context: int = 37
    bigrams: int = 0  # If set, all the modern switches are on.


class Gelu(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.up_proj = nn.Linear(config.dim, config.hidden)
        self.down_proj = nn.Linear(config.hidden, config.dim)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down_proj(functional.gelu(self.up_proj(x), approximate="tanh"))
        return y


class SwiGlu(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.dim, config.hidden, bias=False)
        self.up_proj = nn.Linear(config.dim, config.hidden, bias=False)
        self.down_proj = nn.Linear(config.hidden, config.dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))
        return y


class Dsmfn(nn.Module):
    """Four branches. A learned mask starts with a quarter of each one's units masked at random."""

    mask: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        options = dict(option.split("=") for option in config.ffn.split(":")[1:])
        branches, width = 4, config.hidden if options.get("width") == "full" else config.hidden // 4
        self.sums, self.kind = options.get("combine") == "sum", options.get("mask", "soft")
        self.active, self.balance = int(options.get("active", 0)), float(options.get("balance", 0.01))
        self.l1, self.router = float(options.get("l1", 0)), options.get("router", "mlp")
        self.score_lr, self.router_lr = (float(options.get(key, 0.003)) for key in ("score_lr", "router_lr"))
        self.routes_on_residual = options.get("router_stats", "residual") == "residual"
        self.gate_proj = nn.Linear(config.dim, branches * width, bias=False)
        self.up_proj = nn.Linear(config.dim, branches * width, bias=False)
        self.down_proj = nn.Linear(width if self.sums else branches * width, config.dim, bias=False)
        if self.router != "linear":
            self.router_in = nn.Linear(2, 16)
            self.router_out = nn.Linear(16, branches)
        if self.router != "mlp":
            self.router_linear = nn.Linear(config.dim, branches, bias=False)
        self.mask_scores = nn.Parameter(torch.zeros(branches, width))
        masked = width // 4 if self.kind == "learned" else 0
        self.register_buffer("mask", (torch.rand(branches, width).argsort() >= masked).float())
        self.balance_loss = torch.zeros(())

    def branch_weights(self, x: Tensor, stream: Tensor) -> Tensor:
        branches = len(self.mask)
        logits = self.router_linear(x) if self.router != "mlp" else torch.zeros(())
        if self.router != "linear":
            variance, mean = torch.var_mean(stream if self.routes_on_residual else x, dim=-1, correction=0)
            stats = torch.stack([mean, (variance + 1e-5).sqrt()], dim=-1)
            logits = logits + self.router_out(functional.silu(self.router_in(stats)))
        alpha = logits.softmax(dim=-1)
        if not self.active:
            return alpha if self.sums else branches * alpha
        kept, chosen = alpha.topk(self.active)
        shares = chosen.flatten().bincount(minlength=branches) / chosen.numel()
        self.balance_loss = self.balance * branches * (shares * alpha.flatten(0, -2).mean(0)).sum()
        if self.active == 1:
            kept = branches * kept
        else:
            kept = kept / kept.sum(-1, keepdim=True) * (1 if self.sums else self.active)
        return torch.zeros_like(alpha).scatter(-1, chosen, kept)

    def forward(self, x: Tensor, stream: Tensor) -> Tensor:
        gate, up = (project(x).unflatten(-1, self.mask.shape) for project in (self.gate_proj, self.up_proj))
        if self.kind == "learned":
            units = functional.silu(gate) * up * (self.mask + (self.mask_scores - self.mask_scores.detach()))
        else:
            mask = self.mask_scores if self.kind == "real" else 2 * self.mask_scores.sigmoid()
            units = functional.silu(gate * mask) * up
        weighted = units * self.branch_weights(x, stream).unsqueeze(-1)
        y: Tensor = self.down_proj(weighted.sum(-2) if self.sums else weighted.flatten(-2))
        return y

    @torch.no_grad()
    def shrink_mask(self, fraction: float) -> None:
        """The proximal step of l1·mean|m|, on the default ramp from 0.1 to 0.6 of training."""
        ramp = 1 - min(max((0.6 - fraction) / 0.5, 0), 1) ** 3
        threshold = self.score_lr * self.l1 * ramp / self.mask.numel()
        self.mask_scores.copy_(functional.softshrink(self.mask_scores, threshold))

    def live_weights(self) -> list[tuple[Tensor, Tensor]]:
        """Each matrix, and where a step may change it."""
        live = self.mask.bool()
        rows, columns = live.reshape(-1, 1), live.any(0) if self.sums else live.flatten()
        return [(self.gate_proj.weight, rows), (self.up_proj.weight, rows), (self.down_proj.weight, columns)]


def rotate(x: Tensor) -> Tensor:
    half = x.size(-1) // 2
    angles = torch.outer(torch.arange(x.size(-2)), 10000.0 ** (-torch.arange(half) / half))
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], dim=-1)


def previous(x: Tensor) -> Tensor:
    """Along axis 1. The first token stands in for the one before it."""
    return torch.cat([x[:, :1], x[:, :-1]], dim=1)


class Mixer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.bigrams = nn.Parameter(torch.zeros(config.bigrams, config.dim))

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        def row(before: int, token: int) -> int:
            return (((before + 1) * 2**24 + token) * 0x9E3779B97F4A7C15 % 2**64 // 2**32) % len(self.bigrams)

        rows = [[row(*pair) for pair in zip([-1, *line], line, strict=False)] for line in ids.tolist()]
        normalised = functional.rms_norm(x, [x.size(-1)], eps=1e-5)
        return normalised + self.bigrams[torch.tensor(rows)]


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.head_dim, self.rotates = config.dim // config.heads, config.arch == "llama"
        bias = config.arch == "gpt2"
        self.q_proj = nn.Linear(config.dim, config.dim, bias=bias)
        self.k_proj = nn.Linear(config.dim, config.kv_heads * self.head_dim, bias=bias)
        self.v_proj = nn.Linear(config.dim, config.kv_heads * self.head_dim, bias=bias)
        self.o_proj = nn.Linear(config.dim, config.dim, bias=bias)
        self.is_modern = config.bigrams > 0
        if self.is_modern:
            self.q_norm, self.k_norm = nn.RMSNorm(self.head_dim, eps=1e-5), nn.RMSNorm(self.head_dim, eps=1e-5)
            self.embed_values = nn.Parameter(torch.zeros(config.vocab, config.kv_heads * self.head_dim))

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        projections = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (project(x).unflatten(-1, (-1, self.head_dim)).transpose(1, 2) for project in projections)
        if self.is_modern:
            q, k = self.q_norm(q), self.k_norm(k)
            v = v + self.embed_values[ids].unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
        if self.rotates:
            q, k = rotate(q), rotate(k)
        if self.is_modern:
            is_slow = torch.arange(self.head_dim) % (self.head_dim // 2) >= self.head_dim // 4
            k = torch.where(is_slow, previous(k.transpose(1, 2)).transpose(1, 2), k)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        y: Tensor = self.o_proj(mixed.transpose(1, 2).flatten(2))
        return y


def make_norm(config: Config) -> nn.Module:
    return nn.LayerNorm(config.dim) if config.arch == "gpt2" else nn.RMSNorm(config.dim, eps=1e-5)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.input_layernorm = make_norm(config)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = make_norm(config)
        self.mlp = {"gelu": Gelu, "swiglu": SwiGlu, "dsmfn": Dsmfn}[config.ffn.split(":")[0]](config)

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        h = x + self.self_attn(self.input_layernorm(x), ids)
        normed = self.post_attention_layernorm(h)
        y: Tensor = h + (self.mlp(normed, h) if isinstance(self.mlp, Dsmfn) else self.mlp(normed))
        return y


class Gpt(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab, config.dim)
        self.embed_positions = nn.Embedding(config.context, config.dim) if config.arch == "gpt2" else None
        self.embed_mixer = Mixer(config) if config.bigrams > 0 else None
        self.layers = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = make_norm(config)
        # No parameter stays at 0 or 1, where a missing term would not show.
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, mean=1 if name.endswith("norm.weight") else 0, std=0.15)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embed_tokens(ids)
        if self.embed_mixer is not None:
            x = self.embed_mixer(x, ids)
        if self.embed_positions is not None:
            x = x + self.embed_positions.weight
        for block in self.layers:
            x = block(x, ids)
        return functional.linear(self.norm(x), self.embed_tokens.weight)

    def loss(self, ids: Tensor, targets: Tensor) -> Tensor:
        loss = functional.cross_entropy(self(ids).flatten(0, 1), targets.flatten())
        return loss + sum(module.balance_loss for module in self.modules() if isinstance(module, Dsmfn))
