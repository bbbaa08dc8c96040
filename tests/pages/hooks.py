"""What inspect shows of heads, attribution and patching, against hooks in transformers."""

import contextlib

import torch
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb


class Hooked:
    """A GPT-2 or a Llama, with its activations by (kind, layer)."""

    def __init__(self, model):
        self.model, base = model, model.base_model
        self.is_gpt2, self.heads = hasattr(base, "ln_f"), model.config.num_attention_heads
        self.norm, self.blocks = (base.ln_f, base.h) if self.is_gpt2 else (base.norm, base.layers)
        self.attentions = [block.attn if self.is_gpt2 else block.self_attn for block in self.blocks]
        self.projections = [layer.c_proj if self.is_gpt2 else layer.o_proj for layer in self.attentions]

    def run(self, ids, change=lambda site, value: value):
        seen = {}

        def visit(site, values):
            first, *rest = values if isinstance(values, tuple) else (values,)
            seen[site] = change(site, first)
            return (seen[site], *rest) if isinstance(values, tuple) else seen[site]

        with contextlib.ExitStack() as hooks, torch.no_grad():
            before = [(("stream", layer), module) for layer, module in enumerate([*self.blocks, self.norm])]
            for site, module in before + [(("heads", i), module) for i, module in enumerate(self.projections)]:
                hooks.enter_context(module.register_forward_pre_hook(lambda _, x, site=site: visit(site, x)))
            for kind, modules in (("attention", self.attentions), ("ffn", [block.mlp for block in self.blocks])):
                for layer, module in enumerate(modules):
                    hook = module.register_forward_hook(lambda _, x, y, site=(kind, layer): visit(site, y))
                    hooks.enter_context(hook)
            return self.model(ids, output_attentions=True), seen

    @torch.no_grad()
    def vectors(self, ids, layer):
        """q, k and v, each [heads, time, head_dim]."""
        x, block, attention = self.run(ids)[1]["stream", layer], self.blocks[layer], self.attentions[layer]
        if self.is_gpt2:
            parts = attention.c_attn(block.ln_1(x)).chunk(3, -1)
        else:
            parts = [
                part(block.input_layernorm(x)) for part in (attention.q_proj, attention.k_proj, attention.v_proj)
            ]
        q, k, v = (part.unflatten(-1, (-1, attention.head_dim)).transpose(1, 2) for part in parts)
        if not self.is_gpt2:
            q, k = apply_rotary_pos_emb(q, k, *self.model.base_model.rotary_emb(x, torch.arange(ids.size(1))[None]))
        return [part[0].repeat_interleave(self.heads // part.size(1), 0) for part in (q, k, v)]

    @torch.no_grad()
    def logit_parts(self, seen, position, token):
        """[layers, heads + 2]: each head's part, that of attention's bias, and the feedforward layer's."""
        centred = (lambda x: x - x.mean()) if self.is_gpt2 else (lambda x: x)
        eps = self.norm.eps if self.is_gpt2 else self.norm.variance_epsilon
        divisor = (centred(seen["stream", len(self.blocks)][0, position]).square().mean() + eps).sqrt()
        rows = []
        for layer, projection in enumerate(self.projections):
            heads = seen["heads", layer][0, position]
            bias = projection(torch.zeros_like(heads))
            masks = torch.eye(self.heads).repeat_interleave(heads.numel() // self.heads, 1)
            written = [*(projection(heads * masks) - bias), bias, seen["ffn", layer][0, position]]
            rows.append(
                [self.model.lm_head.weight[token] @ (centred(x) / divisor * self.norm.weight) for x in written]
            )
        return torch.tensor(rows)


def ids_of(tokens):
    return torch.tensor([[token["id"] for token in tokens]])


def number(text):
    return float(text.replace("−", "-").replace("∞", "inf").rstrip("%"))


def shown_table(page, table):
    rows = page.eval_on_selector_all(
        f"#{table} tbody tr",
        "rows => rows.map(row => [...row.querySelectorAll('td')].map(cell => cell.textContent))",
    )
    return torch.tensor([[number(text) for text in row if text] for row in rows if any(row)]).double()


def shown_bars(page, bars):
    texts = page.locator(f"#{bars} > span").all_inner_texts()
    return list(zip(texts[::2], map(number, texts[1::2]), strict=True))


def assert_within(ours, theirs, error):
    torch.testing.assert_close(torch.as_tensor(ours).double(), torch.as_tensor(theirs).double(), rtol=0, atol=error)


SHOWN = 0.01  # The page prints two decimals.


def check_steps(page, hooked, ids, layer, head, query):
    q, k, v = (part[head] for part in hooked.vectors(ids, layer))
    weights = hooked.run(ids)[0].attentions[layer][0, head, query]
    scores = k @ q[query] / q.size(1) ** 0.5
    masked = scores.masked_fill(weights == 0, -torch.inf)
    shown = shown_table(page, "steps-table")
    assert_within(shown[:, 0] / q.size(1) ** 0.5, scores, 2 * SHOWN)  # q and k have 12 bits each.
    assert_within(shown[:, 1:4], torch.stack([scores, masked, (masked - masked.max()).exp()], 1), 2 * SHOWN)
    assert_within(shown[:, 4] / 100, weights, 1e-3)
    lines = page.text_content("#steps-numbers").split("\n\n")
    vectors = [[number(word) for word in line.split(": ")[1].split()] for line in lines]
    assert_within(vectors, torch.stack([q[query], k[0], v[0], weights @ v]), SHOWN)


def check_head_scores(data, hooked):
    probes = torch.tensor(data["probes"])
    period = probes.size(1) // 2
    assert_within(probes[:, :period], probes[:, period:], 0)
    for layer, weights in zip(data["layers"], hooked.run(probes)[0].attentions, strict=True):
        assert_within(layer["induction"], weights.diagonal(1 - period, 2, 3)[..., 1:].mean((0, 2)), 1e-4)
        assert_within(layer["previousToken"], weights.diagonal(-1, 2, 3).mean((0, 2)), 1e-4)


def check_attribution(page, data, hooked):
    out, seen = hooked.run(ids_of(data["tokens"]))
    for position in (3, len(data["tokens"]) - 1):
        page.click(f"#attribution-strip :nth-child({position + 1})")
        answer, foil = (token["id"] for token in data["attributions"][position][1:3])
        logits, parts = out.logits[0, position], hooked.logit_parts(seen, position, answer)
        page.select_option("#answer", str(answer))
        for minus, subtracted, expected in (
            ("nothing", 0, parts),
            (str(foil), logits[foil], parts - hooked.logit_parts(seen, position, foil)),
            ("the average token", logits.mean(), None),
        ):
            page.select_option("#foil", minus)
            totals = [total for _, total in shown_bars(page, "attribution-sum")[-2:]]
            assert_within(totals, [logits[answer] - subtracted] * 2, 2 * SHOWN)
            if expected is not None:
                assert_within(shown_table(page, "attribution-table"), expected, SHOWN)


def check_patching(page, data, hooked):
    patching, answer, foil = data["patching"], data["answer"], data["foil"]
    versus, layers = ids_of(patching["tokens"]), len(hooked.blocks)
    donors = hooked.run(ids_of(data["tokens"]))[1]
    result = lambda out: out.logits[:, -1, answer] - out.logits[:, -1, foil]  # noqa: E731
    out = hooked.run(versus)[0]

    def patched(site):
        """A row of the batch for each position, or for each head."""
        if site[0] == "heads":
            taken = torch.eye(hooked.heads).repeat_interleave(donors[site].size(-1) // hooked.heads, 1)[:, None]
        else:
            taken = torch.eye(versus.size(1))[..., None]
        change = lambda at, value: torch.where(taken > 0, donors[site], value) if at == site else value  # noqa: E731
        return result(hooked.run(versus.expand(len(taken), -1), change)[0])

    for number_of_button, kind in enumerate(("stream", "attention", "ffn", "heads"), 1):
        expected = torch.stack([patched((kind, layer)) for layer in range(layers + (kind == "stream"))])
        assert_within(patching[kind], expected, 1e-3)
        if kind != "heads":
            page.click(f"#patching-sites :nth-child({number_of_button})")
        table = "patching-heads" if kind == "heads" else "patching-table"
        assert_within(shown_table(page, table), expected - result(out), SHOWN)
