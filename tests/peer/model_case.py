"""Builds models with `transformers`, and compares what Gradus makes of them."""

import os
import subprocess
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from programs import APPS, Workspace, own_text, result
from safetensors.torch import load_file, save_file

LOGITS_RUN = os.environ.get("GRADUS_LOGITS_RUN", APPS.parent / "tests" / "peer" / "logits_run")
PROMPT = "The gradient of the loss, said Ada in 1843, is"
CODE = PROMPT + " café 😀\n" + own_text()[:900]
GPT2 = {"n_layer": 2, "n_embd": 48, "n_head": 3, "n_positions": 128}
LLAMA = {
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "num_attention_heads": 4,
    "intermediate_size": 72,
    "max_position_embeddings": 128,
}

torch.set_grad_enabled(False)
transformers.logging.disable_progress_bar()


def open_model(name: str | Path) -> Any:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model.eval()


def encode(name: str | Path, text: str) -> torch.Tensor:
    tokenizer: Any = transformers.PreTrainedTokenizerFast.from_pretrained(name)  # As its tokenizer.json has it
    return torch.tensor(tokenizer(text)["input_ids"])


def windowed_loss(model: Any, ids: torch.Tensor, context: int) -> float:
    nats = 0.0
    for start in range(0, len(ids) - 1, context):
        window = ids[start : start + context + 1]
        logits = model(window[None, :-1]).logits[0]
        nats += torch.nn.functional.cross_entropy(logits.double(), window[1:], reduction="sum").item()
    return nats / (len(ids) - 1)


class Comparison(Workspace):
    def our_logits(self, folder: Path, ids: torch.Tensor, dtype: str = "f32", *variant: str) -> torch.Tensor:
        save_file({"ids": ids[None].contiguous()}, self.folder / "ids.safetensors")
        subprocess.run([LOGITS_RUN, folder, self.folder, dtype, *variant], check=True)
        return load_file(self.folder / "logits.safetensors")["logits"][0].clone()

    def compare(self, name: str | Path, label: object, context: int = 128, text: str = CODE) -> None:
        """Logits to 1e-4, or 1e-3 in a published model; the loss to 1e-4, and 50 greedy tokens."""
        model = open_model(name)
        ids = encode(name, text)
        ours = result("evaluate", name, "--data", self.write("a.txt", text), "--context", context)
        self.assertEqual(ours["tokens"], len(ids) - 1)
        loss_error = abs(ours["loss"] - windowed_loss(model, ids, context))

        folder = name if isinstance(name, Path) else Path(hf_hub_download(name, "config.json")).parent
        logit_error = (
            (self.our_logits(folder, ids[:context]) - model(ids[None, :context]).logits[0]).abs().max().item()
        )
        print(f"{label}: logits differ by {logit_error:.1e}, and the loss by {loss_error:.1e}")
        self.assertLess(logit_error, 1e-4 if isinstance(name, Path) else 1e-3)
        self.assertLess(loss_error, 1e-4)

        model.generation_config.eos_token_id = None
        prompt = encode(name, PROMPT)[None]
        greedy = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=50)
        expected = greedy[0, prompt.size(1) :].tolist()
        flags = ["--prompt", PROMPT, "--tokens", 50, "--temperature", 0, "--stop=false", "--raw"]
        generated = result("generate", name, *flags)
        self.assertEqual(generated["ids"], expected)

    def random_model(self, kind: str, settings: dict[str, Any], dtype: str = "float32", shard: str = "1GB") -> Path:
        """Saved by `transformers`. Gains and biases are random too, so that a swap shows."""
        sizes = (GPT2 if kind == "gpt2" else LLAMA) | {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 0}
        torch.manual_seed(0)
        factory: Any = transformers.AutoModelForCausalLM
        model = factory.from_config(transformers.AutoConfig.for_model(kind, **sizes | settings))
        for weights in model.parameters():
            weights.add_(0.15 * torch.randn_like(weights))
        folder = self.folder / f"model-{len(list(self.folder.glob('model-*')))}"
        model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
        self.prepare(self.write("own.txt", own_text()[:20_000]), "--tokenizer", "bpe:300")
        tokenizer: Any = transformers.PreTrainedTokenizerFast
        tokenizer(tokenizer_file=str(self.folder / "out" / "tokenizer.json")).save_pretrained(folder)
        return folder
