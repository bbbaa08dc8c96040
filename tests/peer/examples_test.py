"""Repeats the first steps of each program of apps/examples in PyTorch, in double: examples_test.py FOLDER."""

import math
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import datasets
import numpy as np
import peft
import tokenizers
import torch
import torch.nn.functional as F
import transformers
import trl

PROGRAMS = Path(sys.argv.pop(1))
STEPS = 10


def mlp(weights, x, activation):
    layers = sorted({name.split(".")[0] for name in weights})
    for layer in layers:
        x = F.linear(x, weights[f"{layer}.weight"], weights[f"{layer}.bias"])
        x = x if layer == layers[-1] else activation(x)
    return x


class Lion(torch.optim.Optimizer):
    """Algorithm 2 of the paper."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                weight -= group["lr"] * (momentum.lerp(weight.grad, 0.1).sign() + group["weight_decay"] * weight)
                momentum.lerp_(weight.grad, 0.01)


class Examples(unittest.TestCase):
    def start(self, name, look=lambda inputs: None):
        """The exit status says whether the program reached its goal."""
        with tempfile.TemporaryDirectory() as folder:
            inputs = Path(folder) / "inputs"
            output = subprocess.run([PROGRAMS / name, inputs], capture_output=True, text=True)
            self.assertEqual(output.returncode, 0, output.stdout + output.stderr)
            arrays = {path.stem: torch.from_numpy(np.load(path)).double() for path in inputs.glob("*.npy")}
            look(inputs)
        self.losses = [float(loss) for loss in re.findall(r"loss (\S+)", output.stdout)][:STEPS]
        return {name: array.requires_grad_() for name, array in arrays.items() if "." in name}, arrays

    def compare(self, optimizer, loss_at, steps=math.inf):
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
        expected = []
        for step in range(STEPS):
            loss = loss_at(step)
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            expected.append(loss.item())
        np.testing.assert_allclose(self.losses, expected, rtol=1e-4)

    def test_dpo(self):
        """The loss is that of trl's own trainer, which turns the adapter off for its reference too."""
        models = []

        def load(inputs):
            base = transformers.AutoModelForCausalLM.from_pretrained(inputs / "model")
            models.append(peft.PeftModel.from_pretrained(base, inputs / "adapter", is_trainable=True))

        _, data = self.start("dpo", load)
        words = tokenizers.models.WordLevel({str(digit): digit for digit in range(11)}, unk_token="10")
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer(words), eos_token="10", pad_token="10"
        )
        folder = self.enterContext(tempfile.TemporaryDirectory())
        trainer = trl.DPOTrainer(
            models[0],
            args=trl.DPOConfig(folder, beta=0.1, use_cpu=True, bf16=False, gradient_checkpointing=False),
            train_dataset=datasets.Dataset.from_list([{"prompt": "1", "chosen": "", "rejected": ""}]),
            processing_class=tokenizer,
        )
        weights = {name: weight for name, weight in models[0].named_parameters() if weight.requires_grad}

        def loss_at(step):
            rows = zip(*data["pairs"][step].long().tolist(), strict=True)
            batch = [{"prompt_ids": a[:4], "chosen_ids": a[4:], "rejected_ids": b[4:]} for a, b in rows]
            loss = trainer.compute_loss(trainer.model, trainer.data_collator(batch))
            if step == 1:
                gradients = torch.autograd.grad(loss, list(weights.values()), retain_graph=True)
                for name, theirs in zip(weights, gradients, strict=True):
                    ours = data[name[name.index("layers.") :].replace(".default", "") + ".grad"]
                    self.assertLess((ours - theirs).norm() / theirs.norm(), 1e-3, name)
            return loss

        self.compare(torch.optim.Adam(weights.values(), 0.003), loss_at)

    def test_grpo_raises_the_accuracy(self):
        output = subprocess.run([PROGRAMS / "grpo"], capture_output=True, text=True)
        self.assertEqual(output.returncode, 0, output.stdout + output.stderr)

    def test_maml(self):
        weights, data = self.start("maml")

        def task_loss(x, y):
            inner = F.mse_loss(mlp(weights, x[0], F.relu), y[0])
            grads = torch.autograd.grad(inner, list(weights.values()), create_graph=True)
            adapted = {name: weights[name] - 0.01 * grad for name, grad in zip(weights, grads, strict=True)}
            return F.mse_loss(mlp(adapted, x[1], F.relu), y[1])

        optimizer = torch.optim.Adam(weights.values(), 0.005)
        self.compare(optimizer, lambda step: sum(map(task_loss, data["x"][step], data["y"][step])) / 8)

    def test_differential_equation(self):
        weights, data = self.start("differential_equation")
        x = data["x"].requires_grad_()

        def loss_at(_):
            u = mlp(weights, x, torch.tanh)
            (first,) = torch.autograd.grad(u.sum(), x, create_graph=True)
            (second,) = torch.autograd.grad(first.sum(), x, create_graph=True)
            return (second + math.pi**2 * (math.pi * x).sin()).square().mean() + 10 * u[[0, -1]].square().mean()

        self.compare(torch.optim.Adam(weights.values(), 0.005), loss_at, 1500)

    def test_state_space(self):
        weights, data = self.start("state_space")
        w = {name.removeprefix("layers.0.").removesuffix(".weight"): value for name, value in weights.items()}

        def norm(x, name):
            return F.rms_norm(x, [32], w[name], 1e-5)

        def mix(x):
            u, gate, delta, b, c = F.linear(x, w["self_attn.in_proj"]).split([32, 32, 32, 4, 4], -1)
            u, delta, state, outputs = F.silu(u)[..., None], F.softplus(delta)[..., None], 0, []
            for t in range(x.size(1)):
                decay = (-delta[:, t] * w["self_attn.log_rates"].exp()).exp()
                state = decay * state + delta[:, t] * u[:, t] * b[:, t, None]
                outputs.append((state * c[:, t, None]).sum(-1))
            return F.linear(torch.stack(outputs, 1) * F.silu(gate), w["self_attn.out_proj"])

        def loss_at(step):
            tokens = data["tokens"][step].long()
            x = w["embed_tokens"][tokens[:, :-1]]
            x = x + mix(norm(x, "input_layernorm"))
            h = norm(x, "post_attention_layernorm")
            x = x + F.linear(F.silu(h @ w["mlp.gate_proj"].T) * (h @ w["mlp.up_proj"].T), w["mlp.down_proj"])
            return F.cross_entropy((norm(x, "norm") @ w["embed_tokens"].T).mT, tokens[:, 1:])

        self.compare(torch.optim.Adam(weights.values(), 0.01), loss_at)

    def test_lion(self):
        weights, data = self.start("lion")
        groups = [
            {"params": [weights[f"{layer}.weight"], weights[f"{layer}.bias"]], "lr": lr, "weight_decay": decay}
            for layer, lr, decay in ((0, 0.02, 0), (2, 0.005, 0.1))
        ]
        optimizer = Lion(groups, {})

        def clip(*_):
            torch.nn.utils.clip_grad_norm_(weights.values(), 0.5)

        optimizer.register_step_pre_hook(clip)
        self.compare(optimizer, lambda _: F.mse_loss(mlp(weights, data["x"], torch.tanh), data["y"]), 2000)

    def test_shapes(self):
        w, data = self.start("shapes")

        def loss_at(step):
            x, labels = (data[name][32 * step : 32 * step + 32] for name in ("images", "labels"))
            x = F.max_pool2d(F.conv2d(x, w["0.weight"], w["0.bias"], padding=1).relu(), 2)
            x = F.avg_pool2d(F.conv2d(x, w["3.weight"], w["3.bias"], padding=1).relu(), 4)
            return F.cross_entropy(F.linear(x.flatten(1), w["7.weight"], w["7.bias"]), labels.long())

        self.compare(torch.optim.Adam(w.values(), 0.01), loss_at)


if __name__ == "__main__":
    torch.set_num_threads(1)
    unittest.main()
