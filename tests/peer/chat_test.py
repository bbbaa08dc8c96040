"""Chat templates, conversations as data, and sampling settings, against `transformers`."""

import json
import random
import subprocess
import unittest
from pathlib import Path
from typing import Any

import torch
import transformers
from model_case import Comparison, open_model
from programs import APPS, prepared_ids, result, run

END = "<|end|>"
SPECIAL = ["<s>", "<|turn|>", "<|head|>", END]
TEMPLATES = {
    # A default system turn, a namespace, a reversed slice, and reasoning that only the last answer keeps
    "as_qwen": r"""{%- set state = namespace(last=-1) %}
{%- for m in messages[::-1] %}
    {%- if state.last < 0 and m.role == 'user' %}{% set state.last = messages|length - 1 - loop.index0 %}{% endif %}
{%- endfor %}
{%- if tools %}{{ tools | tojson }}{% endif %}
{%- if messages[0]['role'] != 'system' %}{{- '<|turn|>system\nBe brief.<|end|>\n' }}{%- endif %}
{%- for m in messages %}
    {%- set text = m.content if m.content is string else '' %}
    {%- if m.role == 'assistant' and loop.index0 < state.last and '</think>' in text %}
        {%- set text = text.split('</think>')[-1].lstrip('\n') %}
    {%- endif %}
    {{- '<|turn|>' + m.role + '\n' + text + '<|end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|turn|>assistant\n' }}
    {%- if enable_thinking is defined and enable_thinking is false %}{{- 'no' }}{%- endif %}
{%- endif %}
""",
    # The start token, `trim`, a system turn that is split off, and blocks on lines of their own
    "as_llama": r"""{{- bos_token }}
{%- if not tools is defined %}
    {%- set tools = none %}
{%- endif %}
{#- The year's length is the same on any day. #}
{%- set year = strftime_now('%Y') | length if strftime_now is defined else 0 %}
{%- if messages[0]['role'] == 'system' %}
    {%- set system = messages[0]['content'] | trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set system = "" %}
{%- endif %}
<|head|>system {{ year }}
    {% if tools is not none %}tools{% endif %}
{{ system }}<|end|>
{%- for m in messages %}
    {{- '<|head|>' + m['role'] + '\n\n' + m['content'] | trim + '<|end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|head|>assistant\n\n' }}
{%- endif %}""",
    # Markers that are plain text, `selectattr`, `raise_exception`, and a system turn that moves to the end
    "as_mistral": r"""{%- set turns = messages | rejectattr('role', 'equalto', 'system') | list %}
{%- set questions = messages | selectattr('role', 'equalto', 'user') | list %}
{{- bos_token }}
{%- for m in turns %}
    {%- if (m['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles alternate') }}{% endif %}
    {%- if m['role'] == 'user' %}
        {%- if messages[0].role == 'system' and loop.index0 // 2 == questions | length - 1 %}
            {{- '[INST] ' ~ messages[0].content ~ '\n\n' ~ m.content ~ '[/INST]' }}
        {%- else %}{{- '[INST] ' + m.content + '[/INST]' }}{%- endif %}
    {%- else %}{{- ' ' + m.content | trim + eos_token }}{%- endif %}
{%- endfor %}""",
}
WORDS = [
    "the",
    "Tensor",
    " café ",
    "😀",
    "\n",
    "\u00a0",
    "{{ 7 * 7 }}",
    "{% raw %}",
    '"',
    "\\n",
    "12",
    "<think>a</think>\n",
]


def turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def conversations(count: int) -> list[list[dict[str, str]]]:
    rng = random.Random(count)

    def text() -> str:
        return "".join(rng.choices(WORDS, k=rng.randrange(3))) + "x" + rng.choice(WORDS)

    return [
        [turn(role, text()) for role in ["system"] * rng.randrange(2) + ["user", "assistant"] * rng.randrange(1, 4)]
        for _ in range(count)
    ]


def template_ids(tokenizer: Any, messages: list[dict[str, str]], opens: bool = False) -> list[int]:
    return tokenizer.apply_chat_template(messages, add_generation_prompt=opens)["input_ids"]


def answers_loss(
    folder: Path | str, chats: list[list[dict[str, str]]], last_only: bool = False
) -> tuple[float, int]:
    """Each answer on its own, in the text in which the model would write it, up to its end token."""
    model, tokenizer = open_model(folder), transformers.AutoTokenizer.from_pretrained(folder)
    nats, count = 0.0, 0
    for chat in chats:
        for at in [i for i, message in enumerate(chat) if message["role"] == "assistant"][-1 if last_only else 0 :]:
            question, ids = template_ids(tokenizer, chat[:at], True), template_ids(tokenizer, chat[: at + 1])
            start = next((i for i, id in enumerate(question) if id != ids[i]), len(question))
            end = len(ids) - ids[::-1].index(tokenizer.eos_token_id)
            logits = model(torch.tensor([ids])).logits[0, start - 1 : end - 1]
            nats += torch.nn.functional.cross_entropy(logits, torch.tensor(ids[start:end]), reduction="sum").item()
            count += end - start
    return nats / count, count


def greedy(model: Any, ids: list[int], tokens: int, **settings: Any) -> list[int]:
    prompt = torch.tensor([ids])
    made = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=tokens, **settings
    )[0, len(ids) :].tolist()
    return made[:-1] if made[-1] == model.generation_config.eos_token_id else made


def converse(folder: Path | str, lines: str, *flags: object) -> list[Any]:
    command = [APPS / "generate", folder, "--chat", "--json", *map(str, flags)]
    done = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8", check=True)
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


class Case(Comparison):
    def lines(self, name: str, records: list[Any]) -> Path:
        return self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def assert_loss(self, folder: Path | str, data: Path, expected: tuple[float, int]) -> None:
        score = result("evaluate", folder, "--data", data)
        self.assertEqual(score["tokens"], expected[1])
        self.assertAlmostEqual(score["loss"], expected[0], delta=1e-4)


class Chat(Case):
    def chat_model(self, template: str | None) -> tuple[Path, Any]:
        settings = {"vocab_size": 304, "max_position_embeddings": 400, "eos_token_id": 303}
        folder = self.random_model("llama", settings)
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        tokenizer.add_tokens(SPECIAL, special_tokens=True)
        tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": END})
        tokenizer.chat_template = template
        tokenizer.save_pretrained(folder)
        return folder, tokenizer

    def test_ids_and_losses_are_those_of_the_template(self) -> None:
        chats = conversations(12)
        for name, template in TEMPLATES.items():
            with self.subTest(name):
                folder, tokenizer = self.chat_model(template)
                for chat in chats[:6]:
                    asked = chat[: 2 if chat[0]["role"] == "system" else 1]
                    flags = ["--prompt", asked[-1]["content"], "--tokens", 5, "--temperature", 0]
                    ours = result(
                        "generate", folder, *flags, *(["--system", asked[0]["content"]] if asked[1:] else [])
                    )
                    self.assertEqual(ours["prompt_ids"], template_ids(tokenizer, asked, True))
                self.assertEqual(ours["ids"], greedy(open_model(folder), ours["prompt_ids"], 5))
                applied = tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
                self.assertEqual(
                    result("generate", folder, "--prompt", applied, "--tokens", 1)["prompt_ids"], ours["prompt_ids"]
                )
                raw = result("generate", folder, "--prompt", "a b", "--raw", "--tokens", 1)
                self.assertEqual(raw["prompt_ids"], tokenizer("a b")["input_ids"])
                page = result("inspect", folder, "--prompt", "a b", "--out", self.folder / "page.html")
                self.assertEqual(page["tokens"], len(template_ids(tokenizer, [turn("user", "a b")], True)))

                data = self.lines("chats.jsonl", [{"messages": chat} for chat in chats])
                self.assert_loss(folder, data, answers_loss(folder, chats))
                self.prepare(data, "--tokenizer", folder, "--val-fraction", 0, "--shard-tokens", 500)
                self.assert_loss(folder, self.folder / "out", answers_loss(folder, chats))
                split = self.lines(
                    "split.jsonl", [{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats]
                )
                self.assert_loss(folder, split, answers_loss(folder, chats, last_only=True))
                plain = self.lines(
                    "plain.jsonl", [{"prompt": c[-2]["content"], "completion": c[-1]["content"]} for c in chats]
                )
                self.assert_loss(folder, plain, answers_loss(folder, [chat[-2:] for chat in chats]))
                self.prepare(split, "--tokenizer", folder, "--val-fraction", 0)
                self.assert_same_ids(
                    prepared_ids(self.folder / "out"), [id for c in chats for id in template_ids(tokenizer, c)]
                )

    def test_a_tuned_model_answers_and_stops(self) -> None:
        """A model with no template is saved with ours, which `transformers` then applies."""
        pairs = {"one": "un", "two": "deux", "three": "trois"}
        chats = [[turn("user", q), turn("assistant", a)] for q, a in pairs.items()]
        data = self.lines("train.jsonl", [{"messages": chat} for chat in chats] * 4)
        held_out = self.lines("other.jsonl", [{"messages": chat} for chat in [*chats, [chats[0][0], chats[1][1]]]])
        for name, start in [("with", TEMPLATES["as_qwen"]), ("without", None), ("new", None)]:
            out = self.folder / name
            model = (
                ["--init", self.chat_model(start)[0]]
                if name != "new"
                else ["--ffn", "swiglu", "--dim", 32, "--layers", 1, "--tokenizer", "bpe:260"]
            )
            flags = [
                "--data",
                data,
                "--val",
                held_out,
                "--context",
                64,
                "--batch",
                2,
                "--keep",
                "last",
                "--out",
                out,
            ]
            flags += [*model, "--optimizer", "adamw", "--lr", 0.01, "--steps", 150, "--dtype", "f32"]
            result("train_gpt", *flags, "--stop-after", 70)
            trained = result("train_gpt", "--resume", "--out", out)
            self.assertAlmostEqual(
                result("evaluate", out, "--data", held_out)["loss"], trained["val_loss"], delta=1e-5
            )
            ours = result("generate", out, "--prompt", "two", "--temperature", 0)
            self.assertEqual((ours["text"], ours["samples"][0]["stopped"]), ("deux", True))
            tokenizer = transformers.AutoTokenizer.from_pretrained(out / "model")
            self.assertEqual(ours["prompt_ids"], template_ids(tokenizer, chats[1][:1], True))
            for batch in (1, 3):
                score = result("evaluate", out, "--answers", held_out, "--batch", batch)
                self.assertEqual((score["accuracy"], score["answers"]), (0.75, [*pairs.values(), "un"]))

    def test_a_model_that_was_tuned_raw_is_used_raw(self) -> None:
        folder, tokenizer = self.chat_model(TEMPLATES["as_qwen"])
        data, held_out = (
            self.lines(name, [{"prompt": "a", "completion": "b"}] * 9) for name in ("a.jsonl", "b.jsonl")
        )
        out = self.folder / "run"
        trained = result(
            "train_gpt", "--init", folder, "--data", data, "--val", held_out, "--raw", "--steps", 2, "--out", out
        )
        self.assertAlmostEqual(result("evaluate", out, "--data", held_out)["loss"], trained["val_loss"], delta=1e-5)
        self.assertEqual(result("generate", out, "--prompt", "a")["prompt_ids"], tokenizer("a")["input_ids"])
        self.assertGreater(len(result("generate", out, "--prompt", "a", "--raw=false")["prompt_ids"]), 9)
        self.assert_fails(run("generate", out, "--prompt", "a", "--system", "b"), 2, "--raw is on")

    def test_a_conversation_keeps_its_cache(self) -> None:
        folder, tokenizer = self.chat_model(TEMPLATES["as_qwen"])
        chat = [turn("user", "one"), turn("assistant", "the"), turn("user", "two"), turn("assistant", "of")]
        data = self.lines("train.jsonl", [{"messages": chat}] * 12)
        flags = ["--data", data, "--context", 100, "--batch", 2, "--lr", 0.01, "--steps", 80, "--dtype", "f32"]
        result("train_gpt", "--init", folder, *flags, "--out", self.folder / "run")
        first, second = converse(self.folder / "run", "\ufeffone\r\n\r\ntwo", "--temperature", 0)
        self.assertEqual([first["text"], second["text"]], ["the", "of"])
        self.assertEqual(second["prompt_ids"], template_ids(tokenizer, chat[:3], True))
        self.assertEqual(second["cached_prompt_tokens"], len(first["prompt_ids"] + first["ids"]))

    def test_the_folder_gives_the_sampling_defaults(self) -> None:
        folder, _ = self.chat_model(None)
        model = open_model(folder)
        settings = {"do_sample": False, "repetition_penalty": 1.7, "max_new_tokens": 30, "eos_token_id": 303}
        (folder / "generation_config.json").write_text(json.dumps(settings))
        ours = result("generate", folder, "--prompt", "the")
        self.assertEqual(ours["ids"], greedy(model, ours["prompt_ids"], 30, repetition_penalty=1.7))
        plain = result("generate", folder, "--prompt", "the", "--repetition-penalty", 1)
        self.assertEqual(plain["ids"], greedy(model, ours["prompt_ids"], 30))
        self.assertNotEqual(plain["ids"], ours["ids"])

        (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 2}))
        samples = result("generate", folder, "--prompt", "the", "--samples", 3, "--tokens", 20, "--stop=false")[
            "samples"
        ]
        self.assertEqual(len({tuple(sample["ids"]) for sample in samples}), 3)
        for sample in samples:
            logits = model(torch.tensor([ours["prompt_ids"] + sample["ids"]])).logits[0, -21:-1].log_softmax(-1)
            chosen = logits[range(20), sample["ids"]]
            torch.testing.assert_close(torch.tensor(sample["log_probabilities"]), chosen, rtol=0, atol=1e-4)
            self.assertTrue((chosen >= logits.topk(2).values[:, 1]).all())

    def test_bad_templates_and_conversations_are_refused(self) -> None:
        folder, _ = self.chat_model(TEMPLATES["as_mistral"])
        for messages, cause in [
            ([turn("user", "a"), turn("user", "b"), turn("assistant", "c")], "Roles alternate"),
            ([turn("user", "a")], "no turn of the assistant"),
            ([{"role": "user"}], "content"),
            ("hello", "must be a list"),
        ]:
            data = self.lines("bad.jsonl", [{"messages": conversations(1)[0]}, {"messages": messages}])
            done = run("evaluate", folder, "--data", data)
            self.assert_fails(done, 2, cause)
            self.assertIn("line 2", done.stderr)
        self.assert_fails(run("generate", folder), 2, "is a chat model")
        for template, cause in [
            (
                "{% set a = range(9999) %}" + "{% for i in a %}" * 3 + "{% endfor %}" * 3,
                "past a limit",
            ),
            (
                "{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}",
                "past a limit",
            ),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "past a limit"),
            ("{{ 'ab' * 1000000 }}", "past a limit"),
            ("{% for m in messages %}", "the chat template says"),
            ("hello", "leaves the user's message out"),
        ]:
            (folder / "chat_template.jinja").write_text(template)
            self.assert_fails(run("generate", folder, "--prompt", "a"), 2, cause)


class Published(Case):
    def test_smollm2(self) -> None:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        tokenizer, chat = transformers.AutoTokenizer.from_pretrained(name), []
        questions = ["What is the capital of France?", "And of Italy?"]
        for question, ours in zip(
            questions, converse(name, "\n".join(questions), "--temperature", 0, "--tokens", 60), strict=True
        ):
            chat.append(turn("user", question))
            self.assertEqual(ours["prompt_ids"], template_ids(tokenizer, chat, True))
            self.assertEqual(ours["ids"], greedy(open_model(name), ours["prompt_ids"], 60))
            chat.append(turn("assistant", ours["text"]))
        chats = conversations(8)
        self.assert_loss(
            name, self.lines("chats.jsonl", [{"messages": c} for c in chats]), answers_loss(name, chats)
        )


if __name__ == "__main__":
    unittest.main()
