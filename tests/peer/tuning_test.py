"""Fine-tuning against `transformers`, `peft` and TensorBoard."""

import json
import random
import shutil
import unittest
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from model_case import PROMPT, Comparison, encode, open_model, windowed_loss
from programs import own_text, result, run
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tokenizers import Tokenizer, processors

PLAIN = ["--lr", 0.003, "--warmup", 0, "--decay", "none", "--clip", 0, "--weight-decay", 0, "--dtype", "f32"]


def metrics(folder: Path, name: str) -> dict[int, float]:
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[name] for line in lines if name in line}


def nats(model: Any, prompt: list[int], completion: list[int]) -> torch.Tensor:
    logits = model(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(completion), reduction="sum")


class Tuning(Comparison):
    def pieces(self, count: int) -> list[str]:
        rng, text = random.Random(count), own_text()[:20_000]
        return [text[(at := rng.randrange(19_000)) : at + rng.randrange(1, 25)] for _ in range(count)]

    def write_lines(self, records: list[dict[str, Any]]) -> Path:
        return self.write("lines.jsonl", "".join(json.dumps(record) + "\n" for record in records))

    def test_lora_on_completions_follows_peft(self) -> None:
        """Two rows hold all the examples, so each step sees them all. `peft` sees them one by one."""
        texts = self.pieces(16)
        data = self.write_lines([{"q": q, "a": a} for q, a in zip(texts[::2], texts[1::2], strict=True)])
        for kind, settings, targets in [
            ("qwen3", {"num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 100}, []),
            ("llama", {"max_position_embeddings": 100}, ["--lora-targets", "q_proj,v_proj", "down_proj"]),
            ("gpt2", {"n_positions": 100}, ["--lora-targets", "c_attn", "mlp.c_proj"]),
            ("gpt2", {"n_positions": 100}, []),
        ]:
            base = self.random_model(kind, settings)
            ids = [encode(base, text).tolist() for text in texts]
            examples = [(q, [*a, 299]) for q, a in zip(ids[::2], ids[1::2], strict=True)]
            self.assertTrue(100 < sum(len(q + a) - 1 for q, a in examples) < 180)
            (base / "generation_config.json").write_text('{"eos_token_id": 299}')
            flags = ["--init", base, "--data", data, "--val", self.write("copy.jsonl", data.read_bytes())]
            flags += ["--prompt-field", "q", "--completion-field", "a", "--keep", "last"]
            flags += [*PLAIN, "--batch", 1, "--accumulate", 2, "--overwrite"]
            start, end = self.folder / "start", self.folder / "end"
            result("train_gpt", *flags, "--lora", 3, "--lora-alpha", 7, *targets, "--steps", 0, "--out", start)

            model: Any = peft.PeftModel.from_pretrained(
                open_model(base), start / "adapter", is_trainable=True
            ).eval()
            model.save_pretrained(self.folder / "theirs")
            optimizer = torch.optim.AdamW(model.parameters(), lr=0.003, betas=(0.9, 0.99), weight_decay=0)
            expected = []
            for _ in range(6):
                with torch.enable_grad():
                    loss: Any = sum(nats(model, *one) for one in examples) / sum(len(a) for _, a in examples)
                    loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                expected.append(loss.item())
            result("train_gpt", *flags, "--adapter", self.folder / "theirs", "--steps", 6, "--out", end)
            torch.testing.assert_close(list(metrics(end, "loss").values()), expected, rtol=0, atol=1e-4)
            self.assertAlmostEqual(metrics(end, "val_loss")[0], expected[0], delta=1e-4)
            self.assertLess(expected[-1], expected[0] - 0.1)

            prompt = encode(base, PROMPT)[None]
            adapted: Any = peft.PeftModel.from_pretrained(open_model(base), end / "adapter")
            torch.testing.assert_close(
                open_model(end / "model")(prompt).logits, adapted(prompt).logits, rtol=0, atol=1e-4
            )

        config = self.folder / "theirs" / "adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"use_rslora": True}))
        self.assert_fails(run("train_gpt", *flags, "--adapter", config.parent, "--out", end), 2, "use_rslora")

    def test_special_tokens_and_stopping(self) -> None:
        folder = self.random_model("llama", {"vocab_size": 301})
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.add_special_tokens(["<s>"])
        start = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 300)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
        tokenizer.save(str(folder / "tokenizer.json"))
        model, text = open_model(folder), own_text()[:600]
        data = self.write("a.txt", text)
        expected = windowed_loss(model, encode(folder, text), 128)
        self.assertAlmostEqual(result("evaluate", folder, "--data", data)["loss"], expected, delta=1e-4)
        flags = ["--data", data, "--val", self.write("copy.txt", text), "--dtype", "f32", "--steps", 0]
        trained = result("train_gpt", "--init", folder, *flags, "--out", self.folder / "run")
        self.assertAlmostEqual(trained["val_loss"], expected, delta=1e-4)
        records = self.write_lines([{"text": "a"}, {"text": "b"}])
        self.assertEqual(self.prepare(records, "--tokenizer", folder), [300, 97, 299, 300, 98])

        prompt = encode(folder, PROMPT)[None]
        greedy = model.generate(prompt, do_sample=False, max_new_tokens=9)[0, prompt.size(1) :].tolist()
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [300, greedy[-1]]}))
        stopped = open_model(folder).generate(prompt, do_sample=False, max_new_tokens=20)[0, prompt.size(1) : -1]
        ours = result("generate", folder, "--prompt", PROMPT, "--temperature", 0)
        self.assertEqual(ours["ids"], stopped.tolist())

    def test_a_narrow_model_is_saved_as_it_was_scored(self) -> None:
        """Steps this small are lost in bf16. `transformers` takes the type from config.json."""
        base, text = self.random_model("llama", {}, "bfloat16"), own_text()[:900]
        flags = ["--init", base, "--data", self.write("a.txt", text), "--val", self.write("b.txt", text)]
        flags += [
            "--lr",
            2e-5,
            "--steps",
            16,
            "--batch",
            2,
            "--dtype",
            "f32",
            "--overwrite",
            "--out",
            self.folder / "run",
        ]
        losses = []
        for more, dtype in [
            ([], torch.float32),
            (["--lora", 4], torch.float32),
            (["--save-dtype", "bf16"], torch.bfloat16),
        ]:
            losses.append(result("train_gpt", *flags, *more)["val_loss"])
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "run" / "model")
            self.assertEqual(model.dtype, dtype)
            self.assertAlmostEqual(windowed_loss(model.float(), encode(base, text), 128), losses[-1], delta=1e-4)
        self.assertLess(losses[0], losses[2] - 1e-3)

    def test_a_record_is_one_document_whatever_tokens_it_holds(self) -> None:
        folder = self.random_model("llama", {})
        chats = [f"{a}<|endoftext|>{b}<|endoftext|>" for a, b in zip(self.pieces(2), self.pieces(3), strict=False)]
        data, model = self.write_lines([{"text": chat} for chat in chats]), open_model(folder)
        first, second = (encode(folder, chat).tolist() for chat in chats)
        expected = (nats(model, [299], [*first, 299]) + nats(model, [299], second)).item() / (
            len(first + second) + 1
        )
        self.prepare(data, "--tokenizer", folder, "--val-fraction", 0)
        for source in (data, self.folder / "out"):
            ours = result("evaluate", folder, "--data", source, "--mask-documents")
            self.assertAlmostEqual(ours["loss"], expected, delta=1e-4)

    def test_the_end_token_that_training_taught_stops_both_programs(self) -> None:
        """The config's end token is 0, and the tokenizer's 299."""
        base, out = self.random_model("llama", {}), self.folder / "run"
        data = self.write_lines([{"prompt": "a", "completion": "b"}] * 20)
        result("train_gpt", "--init", base, "--data", data, "--lr", 0.01, "--steps", 40, "--batch", 1, "--out", out)
        self.assertEqual(result("generate", out, "--prompt", "a", "--temperature", 0)["text"], "b")
        theirs = open_model(out / "model").generate(encode(base, "a")[None], do_sample=False, max_new_tokens=9)
        self.assertEqual(theirs[0].tolist(), [97, 98, 299])
        self.assertEqual(len(result("generate", out, "--prompt", "a", "--stop=false", "--tokens", 9)["ids"]), 9)

    def test_choices(self) -> None:
        """The labels are `transformers`' answers by one measure, so the other shows how often the two agree."""
        folder = self.random_model("mistral", {"num_key_value_heads": 2, "sliding_window": 6})
        model, tokenizer = open_model(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
        texts, records, agreed = self.pieces(200), [], 0
        for context, *endings in (texts[at : at + 5] for at in range(0, 200, 5)):
            ids = [tokenizer.encode(" " + ending).ids for ending in endings]
            sums = torch.stack([nats(model, tokenizer.encode(context).ids, ending) for ending in ids])
            label = (sums / torch.tensor([len(ending) for ending in ids])).argmin().item()
            agreed += label == sums.argmin().item()
            records.append({"ctx": context, "endings": endings, "label": str(label) if agreed % 2 else label})
        ours = result("evaluate", folder, "--choices", self.write_lines(records))
        self.assertEqual((ours["accuracy_norm"], ours["accuracy"], ours["questions"]), (1, agreed / 40, 40))
        self.assertLess(agreed, 30)
        unlabelled = self.write_lines([records[0], records[1] | {"label": ""}])
        self.assert_fails(run("evaluate", folder, "--choices", unlabelled), 2, "line 2: 'label'")

    def test_tensorboard_reads_a_resumed_run(self) -> None:
        """Its last checkpoint is lost, so it does steps 5 and 6 twice."""
        out = self.folder / "run"
        flags = ["--data", self.write("a.txt", own_text()[:9000]), "--preset", "quick", "--steps", 10, "--out", out]
        flags += ["--tensorboard", "--save-every", 4, "--eval-every", 2, "--sample-tokens", 0]
        result("train_gpt", *flags, "--stop-after", 6)
        (out / "checkpoints" / "step_000000006.safetensors").unlink()
        shutil.rmtree(out / "model")
        result("train_gpt", "--resume", "--out", out)
        classic = event_accumulator.EventAccumulator(str(out / "tensorboard")).Reload()
        served = plugin_event_accumulator.EventAccumulator(str(out / "tensorboard")).Reload()
        for name in ("loss", "val_loss", "lr", "grad_norm"):
            expected = metrics(out, name)
            self.assertEqual([event.step for event in served.Tensors(name)], list(expected))
            self.assertEqual([event.step for event in classic.Scalars(name)], list(expected))
            torch.testing.assert_close(
                [event.value for event in classic.Scalars(name)], list(expected.values()), rtol=1e-6, atol=0
            )
        result("train_gpt", *flags, "--overwrite")
        self.assertEqual(len(list((out / "tensorboard").iterdir())), 1)


if __name__ == "__main__":
    unittest.main()
