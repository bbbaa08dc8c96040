"""Models that cross between Gradus and `transformers`, in both directions."""

import json
import os
import shlex
import subprocess
import unittest
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from programs import APPS, ROOT, Workspace, own_text, result, run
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
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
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
        """Logits to 1e-3, the loss to 1e-4, and 50 greedy tokens."""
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
        self.assertLess(logit_error, 1e-3)
        self.assertLess(loss_error, 1e-4)

        model.generation_config.eos_token_id = None
        prompt = encode(name, PROMPT)[None]
        greedy = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=50)
        expected = greedy[0, prompt.size(1) :].tolist()
        generated = result("generate", name, "--prompt", PROMPT, "--tokens", 50, "--temperature", 0)
        self.assertEqual(generated["ids"], expected)


class Small(Comparison):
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

    def test_each_setting(self) -> None:
        cases: list[tuple[Any, ...]] = [
            ("gpt2", {}),
            ("gpt2", {"n_inner": 100, "layer_norm_epsilon": 0.01, "activation_function": "gelu_pytorch_tanh"}),
            ("gpt2", {"tie_word_embeddings": False, "activation_function": "gelu_fast"}, "float16", "40KB"),
            ("gpt2", {"reorder_and_upcast_attn": True}, "bfloat16"),
            ("llama", {}),
            ("llama", {"num_key_value_heads": 2, "tie_word_embeddings": True}, "bfloat16", "40KB"),
            ("llama", {"num_key_value_heads": 1, "rope_theta": 500.0, "rms_norm_eps": 0.01}, "float16"),
            ("llama", {"hidden_act": "swish", "head_dim": 12}),
        ]
        for case in cases:
            with self.subTest(case):
                self.compare(self.random_model(*case), case)

    def test_older_files(self) -> None:
        """Theta at the top of the config, and a tied output layer that is stored as well."""
        folder = self.random_model("llama", {"tie_word_embeddings": True})
        config = json.loads((folder / "config.json").read_text())
        del config["rope_parameters"]
        (folder / "config.json").write_text(json.dumps(config | {"rope_theta": 300.0, "rope_scaling": None}))
        weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        self.compare(folder, "older")
        weights["lm_head.weight"] += 1
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        self.assert_fails(run("generate", folder), 2, "tie_word_embeddings")

    def test_other_settings_are_refused_by_name(self) -> None:
        for kind, key, value in [
            ("gpt2", "activation_function", "relu"),
            ("gpt2", "scale_attn_by_inverse_layer_idx", True),
            ("llama", "attention_bias", True),
            ("llama", "head_dim", 16),
            ("llama", "rope_parameters", {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e4}),
        ]:
            self.assert_fails(run("generate", self.random_model(kind, {key: value})), 2, key)

    def test_dsmfn_takes_over_from_swiglu(self) -> None:
        folder = self.random_model("llama", {"num_key_value_heads": 2})
        ids = encode(folder, PROMPT)
        difference = (
            self.our_logits(folder, ids, "f32", "dsmfn:branches=3") - open_model(folder)(ids[None]).logits[0]
        )
        self.assertLess(difference.abs().max().item(), 1e-3)

    def test_ours_open_in_transformers(self) -> None:
        text = own_text()[:6000]
        data = ["--data", self.write("train.txt", own_text()[6000:90_000]), "--val", self.write("val.txt", text)]
        common = shlex.split("--layers 2 --dim 64 --heads 4 --context 32 --steps 30 --dtype f32 --overwrite")
        for flags in [
            "--arch gpt2 --ffn gelu",
            "--arch gpt2 --ffn gelu --tokenizer bpe:500 --tie-embeddings false --dropout 0.1",
            "--arch llama --ffn swiglu --tie-embeddings false",
            "--arch llama --ffn swiglu --tokenizer bpe:500 --kv-heads 2 --rope-theta 500",
        ]:
            ours = result("train_gpt", *data, *common, *flags.split(), "--out", self.folder / "run")["val_loss"]
            folder = self.folder / "run" / "model"
            error = abs(ours - windowed_loss(open_model(folder), encode(folder, text), 32))
            print(f"{flags}: the loss differs by {error:.1e}")
            self.assertLess(error, 1e-4)

    def test_distilgpt2(self) -> None:
        self.compare("distilbert/distilgpt2", "distilgpt2")


class Published(Comparison):
    def test_gpt2(self) -> None:
        name = "openai-community/gpt2"
        self.compare(name, "gpt2", 1024, (ROOT / "LICENSE").read_text())
        # On code, a few positions magnify rounding so that transformers' own f32 is 2e-3 from its f64.
        ids = encode(name, CODE)
        ours = self.our_logits(Path(hf_hub_download(name, "config.json")).parent, ids, "f64")
        error = (ours - open_model(name).double()(ids[None]).logits[0]).abs().max().item()
        print(f"gpt2 in f64: logits differ by {error:.1e}")
        self.assertLess(error, 1e-8)

    def test_smollm2(self) -> None:
        self.compare("HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2", 1024)

    def test_fine_tuning_lowers_the_loss(self) -> None:
        flags = ["--init", "distilgpt2", "--preset", "finetune", "--data", self.write("a.txt", own_text()[:40_000])]
        before, after = (result("train_gpt", *flags, "--steps", n, "--out", self.folder / str(n)) for n in (0, 10))
        self.assertLess(after["val_loss"], before["val_loss"] - 0.1)


if __name__ == "__main__":
    unittest.main()
