"""Models that cross between Gradus and `transformers`, in both directions."""

import json
import shlex
import unittest
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from model_case import CODE, PROMPT, Comparison, encode, open_model, windowed_loss
from programs import ROOT, own_text, result, run
from safetensors.torch import load_file, save_file

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 5.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 6.0,
    "rope_theta": 700.0,
}
LINEAR = {"rope_type": "linear", "factor": 2.5, "rope_theta": 300.0}
COMMON = {"num_key_value_heads": 2, "rms_norm_eps": 0.01, "num_hidden_layers": 3}
WINDOW = {"use_sliding_window": True, "sliding_window": 9}
KINDS = ["sliding_attention", "full_attention", "sliding_attention"]


class Small(Comparison):
    def test_each_setting(self) -> None:
        cases: list[tuple[Any, ...]] = [
            ("gpt2", {}),
            ("gpt2", {"n_inner": 100, "layer_norm_epsilon": 0.01, "activation_function": "gelu_pytorch_tanh"}),
            ("gpt2", {"tie_word_embeddings": False, "activation_function": "gelu_fast"}, "float16", "40KB"),
            ("gpt2", {"reorder_and_upcast_attn": True}, "bfloat16"),
            ("llama", {}),
            ("llama", {"num_key_value_heads": 2, "tie_word_embeddings": True}, "bfloat16", "40KB"),
            ("llama", {"num_key_value_heads": 1, "rope_theta": 500.0, "rms_norm_eps": 0.01}, "float16"),
            ("llama", {"hidden_act": "swish", "head_dim": 20, "attention_bias": True, "rope_parameters": LINEAR}),
            ("llama", COMMON | {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 60}}),
            ("mistral", COMMON | {"sliding_window": 7, "head_dim": 8}, "bfloat16"),
            ("mistral", COMMON | {"sliding_window": None}),
            ("qwen2", COMMON | {"sliding_window": 9, "tie_word_embeddings": True}, "bfloat16"),
            ("qwen2", COMMON | WINDOW | {"max_window_layers": 1, "rope_parameters": LINEAR}),
            ("qwen3", COMMON),
            ("qwen3", COMMON | WINDOW | {"layer_types": KINDS, "head_dim": 16, "attention_bias": True}, "float16"),
        ]
        for case in cases:
            with self.subTest(case):
                folder = self.random_model(*case)
                self.compare(folder, case)
                self.check_round_trip(folder)

    def check_round_trip(self, folder: Path) -> Path:
        """`--steps 0` with a short window gives the same weights, types, config and other files."""
        data = self.write("train.txt", own_text()[:3000])
        flags = ["--data", data, "--context", 16, "--steps", 0, "--sample-tokens", 0, "--overwrite"]
        result("train_gpt", "--init", folder, *flags, "--out", self.folder / "run")
        saved = self.folder / "run" / "model"
        before = {name: value for file in folder.glob("*.safetensors") for name, value in load_file(file).items()}
        torch.testing.assert_close(load_file(saved / "model.safetensors"), before, rtol=0, atol=0)
        config = json.loads((saved / "config.json").read_text())
        kept = {key: value for key, value in config.items() if not key.startswith("gradus_")}
        self.assertEqual(kept, json.loads((folder / "config.json").read_text()))
        others = [
            {f.name: f.read_bytes() for f in it.iterdir() if not f.name.startswith(("model", "config"))}
            for it in (folder, saved)
        ]
        self.assertEqual(*others)
        return saved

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

    def test_keys_that_are_left_out(self) -> None:
        """The defaults, the older spellings, and which of two keys wins."""
        for kind, settings, removed, added in [
            ("qwen2", COMMON | WINDOW | {"max_window_layers": 2}, ["layer_types"], {}),
            ("qwen3", COMMON, ["head_dim", "layer_types", "rope_parameters", "tie_word_embeddings"], {}),
            ("llama", {}, [], {"rope_scaling": {"type": "linear", "factor": 3.0}, "rope_theta": 90.0}),
            ("llama", {}, ["rope_parameters"], {"rope_scaling": LLAMA3}),
            ("gpt2", {}, [], {"n_head": 1, "num_attention_heads": 4}),
        ]:
            folder = self.random_model(kind, settings)
            config = json.loads((folder / "config.json").read_text())
            (folder / "config.json").write_text(
                json.dumps({key: config[key] for key in config if key not in removed} | added)
            )
            self.compare(folder, (kind, removed, added))

    def test_other_settings_are_refused_by_name(self) -> None:
        for kind, key, value in [
            ("gpt2", "activation_function", "relu"),
            ("gpt2", "scale_attn_by_inverse_layer_idx", True),
            ("llama", "mlp_bias", True),
            ("llama", "sliding_window", 16),
            ("llama", "is_causal", False),
            ("llama", "rope_parameters", {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}),
        ]:
            self.assert_fails(run("generate", self.random_model(kind, {key: value})), 2, key)
        self.assert_fails(run("generate", self.random_model("llama", {"logit_scale": 2})), 0, "logit_scale")
        self.assertNotIn("not applied", run("generate", self.random_model("qwen2", COMMON)).stderr)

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
            "--ffn swiglu --qkv-bias --out-bias --head-size 8",
            "--ffn swiglu --rope-scaling llama3:original_max_position_embeddings=24",
            "--ffn swiglu --window 5 --rope-scaling linear:factor=2",
            "--ffn swiglu --qkv-bias --window 5 --tokenizer bpe:500",
            "--ffn swiglu --window 5 --tokenizer bpe:500",
            "--ffn swiglu --qk-norm --window 5 --window-pattern SL --tokenizer bpe:500",
        ]:
            ours = result("train_gpt", *data, *common, *flags.split(), "--out", self.folder / "run")["val_loss"]
            folder = self.folder / "run" / "model"
            error = abs(ours - windowed_loss(open_model(folder), encode(folder, text), 32))
            print(f"{flags}: the loss differs by {error:.1e}")
            self.assertLess(error, 1e-4)
            automatic: Any = transformers.AutoTokenizer.from_pretrained(folder)
            self.assert_same_ids(automatic(CODE + " 12345")["input_ids"], encode(folder, CODE + " 12345").tolist())

    def test_linear_scaling_lengthens_the_context(self) -> None:
        scaling = LINEAR | {"factor": 4.0}
        folder = self.random_model("llama", {"max_position_embeddings": 16, "rope_parameters": scaling})
        ours = result("evaluate", folder, "--data", self.write("a.txt", CODE))
        self.assertEqual(ours["context"], 64)
        self.assertAlmostEqual(
            ours["loss"], windowed_loss(open_model(folder), encode(folder, CODE), 64), delta=1e-4
        )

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

    def test_smollm2_comes_back_whole(self) -> None:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        flags = ["--data", self.write("a.txt", own_text()[:9000]), "--preset", "finetune", "--steps", 0]
        result("train_gpt", "--init", name, *flags, "--sample-tokens", 0, "--out", self.folder / "run")
        views = []
        for place in (name, self.folder / "run" / "model"):
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(place)
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(place)
            chat = tokenizer.apply_chat_template([{"role": "user", "content": "Is  12 even?"}], return_tensors="pt")
            logits = model(chat["input_ids"]).logits[0, -1].tolist()
            stop = model.generation_config.eos_token_id
            views.append(
                (chat["input_ids"].tolist(), logits, model.dtype, model.config.max_position_embeddings, stop)
            )
        self.assertEqual(*views)

    def test_fine_tuning_lowers_the_loss(self) -> None:
        flags = ["--init", "distilgpt2", "--preset", "finetune", "--data", self.write("a.txt", own_text()[:40_000])]
        before, after = (result("train_gpt", *flags, "--steps", n, "--out", self.folder / str(n)) for n in (0, 10))
        self.assertLess(after["val_loss"], before["val_loss"] - 0.1)


if __name__ == "__main__":
    unittest.main()
