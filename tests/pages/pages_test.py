"""The pages of inspect and compare_ffn, in headless Chromium. GRADUS_SCREENSHOTS names a folder for pictures."""

import json
import math
import os
import shutil
import time
import unittest
from pathlib import Path

import torch
from hooks import Hooked, check_attribution, check_head_scores, check_patching, check_steps, shown_bars
from playwright.sync_api import sync_playwright
from programs import Workspace, own_text, result, run
from transformers import AutoModelForCausalLM

SMALL = (
    "--layers",
    2,
    "--dim",
    32,
    "--heads",
    2,
    "--context",
    96,
    "--steps",
    60,
    "--batch",
    4,
    "--val-tokens",
    2000,
)
HOSTILE = '</script><script>window.ran=1</script><!--<img src=x onerror="window.ran=1">{{data}}&lt;\né'


class Browser(Workspace):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium")
        )

    def open(self, path, **options):
        """Offline. Any complaint, or any request but the page's own, fails the test."""
        page = self.browser.new_context(offline=True, **options).new_page()
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or problems.append(request.url))
        self.addCleanup(lambda: self.assertEqual(problems, []))
        page.goto(path.as_uri())
        return page

    def train(self, *flags):
        result(
            "train_gpt", "--data", self.write("text.txt", own_text()), "--out", self.folder / "run", *SMALL, *flags
        )
        return self.folder / "run"

    def inspect(self, model, *flags):
        result("inspect", model, "--out", self.folder / "page.html", *flags)
        return self.folder / "page.html"

    def check_layouts(self, path, name):
        for screen, width, scheme in (
            ("phone", 360, "dark"),
            ("laptop", 1280, "dark"),
            ("projector", 1920, "light"),
        ):
            page = self.open(path, viewport={"width": width, "height": 900}, color_scheme=scheme)
            self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), width)
            if folder := os.environ.get("GRADUS_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{screen}.png"), full_page=True)
            paper = "getComputedStyle(document.body).backgroundColor"
            self.assertEqual(page.evaluate(paper) == "rgb(255, 255, 255)", scheme == "light")
            page.click("#theme")
            self.assertEqual(page.evaluate(paper) == "rgb(255, 255, 255)", scheme == "dark")

    def check_against_transformers(self, page, model_name):
        data = json.loads(page.text_content("#data"))
        ids = torch.tensor([[token["id"] for token in data["tokens"]]])
        model = AutoModelForCausalLM.from_pretrained(model_name, attn_implementation="eager", dtype=torch.float64)
        out = model(ids, output_attentions=True, output_hidden_states=True)
        streams = out.hidden_states[:-1]  # The last has been through the final norm.
        for stream in streams:
            stream.retain_grad()
        # The model's own loss would round the logits to float, which spoils the gradients of confident tokens.
        losses = torch.nn.functional.cross_entropy(out.logits[0, :-1], ids[0, 1:], reduction="none")
        losses.mean().backward()

        def close(ours, theirs, tolerance=1e-3):
            scale = theirs.abs().max().item()
            torch.testing.assert_close(
                torch.tensor(ours).double(), theirs.detach().double(), rtol=0, atol=tolerance * scale
            )

        close([place["nextLoss"] for place in data["depths"][-1][:-1]], losses)
        close(
            [[guess["p"] for guess in place["guesses"]] for place in data["depths"][-1]],
            out.logits[0].softmax(-1).topk(8).values,
        )
        base = model.base_model
        norm, blocks = (base.ln_f, base.h) if hasattr(base, "ln_f") else (base.norm, base.layers)
        for places, stream in zip(data["depths"], streams, strict=False):
            close([place["size"] for place in places], stream[0].norm(dim=-1))
            close([place["gradient"] for place in places], stream.grad[0].norm(dim=-1))
            close(
                [place["guesses"][0]["p"] for place in places], model.lm_head(norm(stream))[0].softmax(-1).amax(-1)
            )
        ffn_gradients = [math.hypot(*(p.grad.norm() for p in block.mlp.parameters())) for block in blocks]
        close([layer["ffnGradient"] for layer in data["layers"]], torch.tensor(ffn_gradients))

        # What the reader sees after choosing the last layer, head 1 and token 9
        page.click("#attention-layers button:last-child")
        page.click("#attention-heads button:nth-child(2)")
        page.hover("#attention-strip button:nth-child(10)")
        shades = page.eval_on_selector_all(
            "#attention-strip button", "all => all.map(b => +b.style.getPropertyValue('--shade'))"
        )
        close([shade**2 for shade in shades], out.attentions[-1][0, 1, 9], 5e-3)
        page.click("#attention-strip button:nth-child(10)")
        hooked = Hooked(model)
        check_steps(page, hooked, ids, len(blocks) - 1, 1, 9)
        check_head_scores(data, hooked)
        check_attribution(page, data, hooked)
        if data["patching"]:
            check_patching(page, data, hooked)


class Pages(Browser):
    def test_the_values_are_those_of_transformers(self):
        layouts = (
            ("--ffn", "swiglu", "--heads", 4, "--kv-heads", 2),
            ("--ffn", "swiglu", "--window", 5, "--tie-embeddings", "false"),
            ("--arch", "gpt2", "--ffn", "gelu"),
        )
        for layout in layouts:
            with self.subTest(layout):
                folder = self.train(*layout, "--overwrite") / "model"
                page = self.open(
                    self.inspect(folder, "--prompt", "int x = 1; y = x", "--versus", "int z = 1; y = z")
                )
                self.check_against_transformers(page, folder)
                self.assertFalse(page.is_visible("#dsmfn"))

    def test_the_parts_add_up_in_our_own_layouts(self):
        model = self.train("--arch", "modern", "--ffn", "dsmfn:mask=soft:active=2:router=both", "--dropout", 0.1)
        flags = ("--prompt", "a = b", "--versus", "b = b", "--answer", "~", "--foil", "b")
        page = self.open(self.inspect(model, *flags))
        self.assertEqual(page.locator("select option:checked").all_inner_texts(), ["“~”", "“b”"])
        ours, model_s = shown_bars(page, "attribution-sum")[-2:]
        self.assertAlmostEqual(ours[1], model_s[1], delta=0.011)
        patching = json.loads(page.text_content("#data"))["patching"]
        self.assertAlmostEqual(patching["stream"][-1][-1], patching["onPrompt"], places=4)
        self.assertIn("with factors from", page.inner_text("#masks"))
        self.check_layouts(self.folder / "page.html", "versus")

    def test_the_pointer_previews_and_a_click_pins(self):
        page = self.open(self.inspect(self.train("--steps", 1), "--prompt", "abcd"))

        def choice_after(action, target):
            action(target)
            return page.inner_text("#choice")

        self.assertEqual(page.inner_text("#choice"), "Token 3 “d”, layer 0, head 0")
        self.assertEqual(choice_after(page.hover, "#loss-strip :nth-child(2)"), "Token 1 “b”, layer 0, head 0")
        self.assertEqual(choice_after(page.hover, "h1"), "Token 3 “d”, layer 0, head 0")
        page.click("#loss-strip :nth-child(1)")
        self.assertEqual(choice_after(page.hover, "#lens-table-0-2"), "Token 0 “a” (pinned), layer 0, head 0")
        page.click("#heads-table-1-1")
        self.assertIn("layer 1, head 1 (pinned)", choice_after(page.hover, "#attribution-table-0-0"))
        self.assertEqual(choice_after(page.keyboard.press, "Escape"), "Token 0 “a”, layer 1, head 1")
        self.assertEqual(page.locator("#key-labels > *").all_inner_texts(), list("abcd"))
        side = page.locator("#matrix canvas").bounding_box()["width"]
        page.click("#matrix canvas", position={"x": side * 0.3, "y": side * 0.6})
        page.hover("#matrix canvas", position={"x": 3, "y": 3})
        self.assertIn("Token 2 “c” gives token 1 “b”", page.inner_text("#matrix-readout"))

    def test_a_run_shows_every_view_and_they_follow_the_keyboard(self):
        path = self.inspect(self.train("--mask", "learned"), "--prompt", "const auto y = x + 1;")
        page = self.open(path)
        self.assertEqual(page.locator("nav a").count(), 10)
        for section in page.locator("section").all():
            self.assertEqual(section.is_visible(), section.get_attribute("id") != "patching")
            self.assertTrue(
                Path(__file__)
                .parents[2]
                .joinpath("include/gradus", section.locator(".formula code").inner_text())
                .exists()
            )
        self.assertEqual(page.locator("#curves svg").count(), 3)
        self.assertIn("Branch 3: 24 of 32", page.inner_text("#masks"))

        page.focus("#loss-strip [tabindex='0']")
        for key in ("Home", "ArrowRight", "ArrowRight"):
            page.keyboard.press(key)
        self.assertIn("Token 2, “n”", page.inner_text("#token-title"))
        self.assertEqual(page.inner_text("#gradient-strip [aria-checked=true]"), "n")
        self.assertEqual(page.inner_text("#lens-table thead .chosen"), "n")

        def tab_to(selector, *keys):
            for _ in range(30):
                page.keyboard.press("Tab")
                if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                    return [page.keyboard.press(key) for key in keys]
            self.fail(f"Tab does not reach {selector}")

        before = page.input_value("#answer")
        tab_to("#answer", "ArrowDown")
        self.assertNotEqual(page.input_value("#answer"), before)
        tab_to("#heads-table", "ArrowDown", "End")
        self.assertIn("In layer 1, head 1, “n”", page.inner_text("#attention-title"))
        tab_to("#matrix", "PageUp", "Home")
        self.assertEqual(page.locator("#attended > span").all_inner_texts(), ["0: c", "100.0%"])
        tab_to("#steps-table", "ArrowDown")
        self.assertIn("gives token 1 “o” a weight of 0.0%", page.inner_text("#matrix-readout"))
        tab_to("#lens-table", "PageUp", "ArrowRight")
        self.assertIn("Embedding: after “o”", page.inner_text("#lens-readout"))
        self.check_layouts(path, "run")

    def test_a_prompt_stays_text(self):
        flags = ("--prompt", HOSTILE, "--versus", HOSTILE[:-1] + "<>", "--answer", "<")
        page = self.open(self.inspect(self.train("--steps", 1), *flags))
        shown = "".join(page.locator("#loss-strip button").all_text_contents())
        self.assertEqual(shown, HOSTILE.replace(" ", "·").replace("\n", "↵").replace("é", "\\xc3\\xa9"))
        self.assertIsNone(page.evaluate("window.ran"))

    def test_bad_input_is_named_and_a_log_may_be_torn(self):
        model, out = self.train("--steps", 3), ("--out", self.folder / "page.html")
        self.assert_fails(
            run("inspect", model, "--prompt", "x" * 97, *out), 2, "2 to 96 tokens for this model; got 97"
        )
        self.assert_fails(run("inspect", model, "--prompt", "x", *out), 2, "got 1")
        self.assert_fails(run("inspect", model), 2, "--out")
        for message, *flags in (
            (
                "as many tokens as --prompt, 2, so that their positions match; got 3",
                "--prompt",
                "ab",
                "--versus",
                "abc",
            ),
            ("must differ", "--prompt", "ab", "--versus", "ab"),
            ("needs a --prompt", "--versus", "ab"),
            ("--answer must be one token; 'ab' has 2", "--answer", "ab"),
            ("different tokens", "--answer", "a", "--foil", "a"),
        ):
            self.assert_fails(run("inspect", model, *flags, *out), 2, message)
        clean, log = self.inspect(model).read_bytes(), (model / "metrics.jsonl").read_text()
        self.write("run/metrics.jsonl", "\ufeff" + log.replace("\n", "\r\n") + '\r\n{"step": 4, "lo')
        self.assertEqual(self.inspect(model).read_bytes(), clean)
        for broken in ("loss\n", '{"step": 1, "loss": "2.5"}', log.replace("\n", "\r")):
            self.write("run/metrics.jsonl", "{}\n" + broken)
            self.assert_fails(run("inspect", model, *out), 2, "metrics.jsonl, line 2")

    def test_the_report_of_a_comparison(self):
        name = "<img src=x onerror=window.ran=1>"
        flags = ("--variants", f"swiglu,dsmfn,gelu@name={name}", "--seeds", 2, "--lrs", "0.01,0.02", "--steps", 10)
        report = result(
            "compare_ffn", "--data", self.write("text.txt", own_text()), *SMALL, *flags, "--out", self.folder / "c"
        )
        page = self.open(Path(report["report"]))
        self.assertEqual(page.locator("svg").count(), 4)
        self.assertEqual(
            page.locator("table").first.locator("td:first-child").all_inner_texts(), ["swiglu", "dsmfn", name]
        )
        self.assertIn(f"--variants 'swiglu,dsmfn,gelu@name={name}' --seeds 2", page.inner_text("#command"))
        self.check_layouts(Path(report["report"]), "report")

    def test_a_long_label_leaves_the_last_column_in_view(self):
        layer = "dsmfn:mask=soft:width=full:active=1:router_stats=residual:router_gain=8:router_lr=0.003@hidden=32"
        flags = ("--variants", f"swiglu,{layer}", "--seeds", 2, "--steps", 4, "--out", self.folder / "c")
        report = result("compare_ffn", "--data", self.write("text.txt", own_text()), *SMALL, *flags)
        for width in (1024, 1280, 1920):
            page = self.open(Path(report["report"]), viewport={"width": width, "height": 900})
            for table in page.locator(".scrolls").all():
                self.assertEqual(table.evaluate("box => box.scrollWidth - box.clientWidth"), 0)


class Published(Browser):
    def test_gpt2_on_64_tokens_is_small_quick_and_right(self):
        path = self.inspect(
            "gpt2", "--prompt", "When Mary and John went to the store, John gave a drink to Mary." * 4
        )
        start = time.perf_counter()
        page = self.open(path)
        page.evaluate("new Promise(requestAnimationFrame)")
        print(f"The page has {path.stat().st_size / 1e6:.2f} MB, and opened in {time.perf_counter() - start:.2f} s")
        self.assertEqual(page.locator("#loss-strip button").count(), 64)
        self.assertLess(path.stat().st_size, 5e6)
        self.check_against_transformers(page, "openai-community/gpt2")
        self.check_layouts(path, "gpt2")

    def test_attribution_finds_the_name_movers_of_gpt2(self):
        """The three heads are the published ones for the indirect-object task."""
        text = "<|endoftext|>When Mary and John went to the store, {} gave a drink to"
        path = self.inspect("gpt2", "--prompt", text.format("John"), "--versus", text.format("Mary"))
        page = self.open(path)
        self.assertEqual(page.inner_text("#patching-measure"), "The logit of “·Mary” minus that of “·John”")
        for_the_name = [head for head, part in shown_bars(page, "top-heads") if part > 0]
        self.assertCountEqual(for_the_name[:3], ["Layer 9, head 9", "Layer 9, head 6", "Layer 10, head 0"])
        self.assertEqual(shown_bars(page, "previousToken")[0][0], "Layer 4, head 11")
        self.assertIn("Layer 5, head 5", dict(shown_bars(page, "induction")))
        self.check_against_transformers(page, "openai-community/gpt2")
        self.check_layouts(path, "names")


if __name__ == "__main__":
    unittest.main()
