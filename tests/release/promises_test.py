"""The released programs as the oracle: what they wrote opens, and their flags still exist.

promises_test.py RELEASED_APPS CURRENT_APPS
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RELEASED, CURRENT = (Path(folder).resolve() for folder in sys.argv[1:3])
SMALL = "--layers 2 --dim 32 --context 16 --batch 4 --steps 20 --dropout 0.1 --dtype f32 --val-tokens 2000"
TEXT = "".join(f"line {n} has the square {n * n}\n" for n in range(400))


class Promises(unittest.TestCase):
    def setUp(self):
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("text.txt", TEXT)

    def write(self, name, text):
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        (self.work / name).write_text(text)

    def output(self, apps, command):
        program, *words = command.split()
        done = subprocess.run([apps / program, *words], cwd=self.work, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, f"{command}: {done.stderr}")
        return done.stdout

    def result(self, apps, command):
        return json.loads(self.output(apps, command + " --json"))

    def test_every_flag_still_exists(self):
        for program in ["train_gpt", "generate", "evaluate", "prepare", "compare_ffn", "fetch_fineweb"]:
            old, new = (
                set(re.findall(r"--[a-z][\w-]*", self.output(apps, f"{program} --help")))
                for apps in (RELEASED, CURRENT)
            )
            self.assertLessEqual(old, new, program)

    def test_runs_resume_repeat_and_are_overwritten(self):
        # The release left out extra.jsonl and read CSV as text, and its runs must go on doing so.
        self.write("table.csv", "text\n" + TEXT)
        for split in ("train", "validation", "extra"):
            self.write(
                f"set/{split}.jsonl", "".join(json.dumps({"text": line}) + "\n" for line in TEXT.splitlines())
            )
        self.result(RELEASED, "prepare text.txt --tokenizer bpe:300 --out tokens")
        cases = ["", "--data text.txt --tokenizer bpe:280", "--data tokens --arch gpt2 --ffn gelu", "--data set"]
        cases += ["--data table.csv --ffn dsmfn", "--data set --mask-documents --neuron-beta2 0"]
        for number, flags in enumerate(cases):
            with self.subTest(flags):
                key = "train_loss" if "--mask-documents" in flags else "val_loss"  # The release validated unmasked.
                whole = self.result(RELEASED, f"train_gpt {SMALL} {flags} --out whole{number}")[key]
                self.result(RELEASED, f"train_gpt {SMALL} {flags} --out half{number} --stop-after 7")
                self.result(CURRENT, f"train_gpt --resume --out half{number} --stop-after 12")
                resumed = self.result(CURRENT, f"train_gpt --resume --out half{number}")[key]
                self.assertAlmostEqual(resumed, whole, places=5)
                repeated = self.result(CURRENT, f"train_gpt --config whole{number}/config.toml")[key]
                self.assertAlmostEqual(repeated, whole, places=5)
                old, new = (
                    self.result(apps, f"evaluate whole{number} --data text.txt --dtype f32")
                    for apps in (RELEASED, CURRENT)
                )
                self.assertAlmostEqual(new["loss"], old["loss"], places=5)
                self.result(CURRENT, f"train_gpt {SMALL} --steps 1 --overwrite --out whole{number}")
                self.assertFalse((self.work / f"whole{number}/checkpoints/step_000000020.safetensors").exists())
        self.result(CURRENT, "prepare text.txt --overwrite --out tokens")

    def test_a_run_that_moved_with_its_data_resumes(self):
        self.write("old/data/text.txt", TEXT)
        self.result(RELEASED, f"train_gpt {SMALL} --data old/data --out old/runs/a --stop-after 5")
        shutil.move(self.work / "old", self.work / "new")
        self.assertTrue(self.result(CURRENT, "train_gpt --resume --out new/runs/a")["complete"])

    def test_a_comparison_resumes_and_is_overwritten(self):
        old = self.result(RELEASED, f"compare_ffn {SMALL} --seeds 2 --lrs 0.01,0.02 --save-models --out ffn")
        for now, before in zip(
            self.result(CURRENT, "compare_ffn --resume --out ffn")["variants"], old["variants"], strict=True
        ):
            del before["flops_per_token"]  # It is now a mean over the run.
            self.assertEqual({key: now[key] for key in before}, before)
        self.result(CURRENT, f"compare_ffn {SMALL} --seeds 1 --lr 0.02 --variants gelu,relu2 --overwrite --out ffn")
        self.assertEqual(len(list((self.work / "ffn/runs").glob("[!.]*"))), 2)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
