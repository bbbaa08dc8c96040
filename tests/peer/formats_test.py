"""Corpora as Python's libraries write them."""

import csv
import gzip
import io
import json
import shlex
import signal
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import zstandard
from programs import APPS, Workspace, own_text, prepared_ids, result, run

DOCUMENTS = [*own_text().replace("<|endoftext|>", "").split("\n\n"), "", "é\r\n😀\u2028\0"]
IDS = [id for text in DOCUMENTS for id in [256, *text.encode()]]
LINES = "".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) + "\n" for text in DOCUMENTS).encode()


class Formats(Workspace):
    def parquet(self, columns: dict[str, Any], **options: object) -> Path:
        pyarrow.parquet.write_table(pyarrow.table(columns), self.folder / "a.parquet", **options)
        return self.folder / "a.parquet"

    def refuses(self, path: Path, cause: str, *flags: str) -> None:
        self.assert_fails(run("prepare", path, "--out", self.folder / "refused", *flags), 2, cause)
        self.assertEqual(list((self.folder / "refused").glob("*")), [])

    def test_compressed(self) -> None:
        compressors: dict[str, Callable[[bytes], bytes]] = {"gz": gzip.compress, "zst": zstandard.compress}
        for extension, compress in compressors.items():
            whole = compress(LINES)
            # A member may end anywhere, and so also where a buffer does.
            for content in (whole, compress(LINES[:65536]) + compress(b"") + compress(LINES[65536:])):
                self.assert_same_ids(self.prepare(self.write(f"a.jsonl.{extension}", content)), IDS)
            self.assert_same_ids(
                self.prepare(self.write(f"a.txt.{extension}", compress(b"x" * 2**17)))[1:], [120] * 2**17
            )
            self.refuses(
                self.write(f"cut.jsonl.{extension}", whole[:-3]), f"cut.jsonl.{extension}: the file is trunc"
            )
            self.refuses(self.write(f"plain.jsonl.{extension}", LINES), f"plain.jsonl.{extension}")

    def test_tables_as_spreadsheets_save_them(self) -> None:
        texts = [text for text in DOCUMENTS[:40] if text] + ['a, b; "c"\td', " é\n😀 ", "007"]
        expected = [id for text in texts for id in [256, *text.encode()]]
        for name, encoding, title, dialect in [
            ("a.csv", "utf-8", "", {}),
            ("a.CSV", "utf-8-sig", "", {"delimiter": ";"}),
            ("a.csv", "utf-8", "sep=;\r\n", {"delimiter": ";", "quoting": csv.QUOTE_ALL}),
            ("a.csv", "utf-8", "Table 1,,\n\n", {"lineterminator": "\n"}),
            ("a.tsv", "utf-16", "", {"delimiter": "\t"}),
        ]:
            table = io.StringIO()
            csv.writer(table, **dialect).writerows(
                [["id", "Text", ""], *([1, text, ""] for text in texts), [""] * 3, ["  "], [" ", "\t"]]
            )
            path = self.write(name, (title + table.getvalue()).encode(encoding))
            self.assert_same_ids(self.prepare(path, "--encoding", encoding.removesuffix("-sig")), expected)
        self.refuses(self.write("a.csv", "id,body\n1,a\n"), "there is no column 'text'")
        self.refuses(self.write("a.csv", "id,text\n1,a, b\n"), "row 2 has 3 cells")
        self.refuses(self.write("a.csv", 'id,text\n1,"a\n2,b\n'), "row 2: a cell that starts with a quote")

    def test_parquet(self) -> None:
        large = pyarrow.array(DOCUMENTS, pyarrow.large_string())
        for column, options in [
            (DOCUMENTS, {}),
            (large, {"row_group_size": 100, "compression": "zstd", "use_dictionary": False}),
            (DOCUMENTS, {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}),
        ]:
            self.assert_same_ids(
                self.prepare(self.parquet({"id": range(len(column)), "text": column}, **options)), IDS
            )

    def test_broken_parquet(self) -> None:
        self.refuses(self.parquet({"body": ["a"], "text": [1]}), "--text-field from: body")
        self.assertEqual(self.prepare(self.folder / "a.parquet", "--text-field", "body"), [256, 97])
        self.refuses(self.parquet({"text": ["a", None]}), "a.parquet: row 2 has a null")
        self.refuses(self.parquet({"text": [b"a", b"\xff"]}), "a.parquet: row 2 is not valid UTF-8")
        self.refuses(self.write("cut.parquet", self.parquet({"text": ["a"]}).read_bytes()[:-9]), "cut.parquet")

    def test_every_program_takes_every_format(self) -> None:
        texts = DOCUMENTS[:60]
        lines = self.write("a.jsonl.gz", gzip.compress("\n".join(json.dumps({"body": t}) for t in texts).encode()))
        rows, field = self.parquet({"body": texts}), ["--text-field", "body"]
        self.prepare(rows, *field)
        small = shlex.split("--layers 1 --dim 32 --context 16 --steps 3 --overwrite --out")
        losses = {
            result("train_gpt", "--data", data, *field, *small, self.folder / "run")["val_loss"]
            for data, field in [(lines, field), (rows, field), (self.folder / "out", [])]
        }
        scores = {result("evaluate", self.folder / "run", "--data", data, *field)["loss"] for data in (lines, rows)}
        self.assertEqual((len(losses), len(scores)), (1, 1))

    def test_an_interrupted_run_leaves_what_was_there(self) -> None:
        before = self.prepare(self.write("a.txt", "abc"))
        out = self.folder / "out"
        endless = self.write("long.txt.zst", zstandard.compress(b"word " * 2**22) * 200)
        for number in (signal.SIGINT, signal.SIGKILL):
            with subprocess.Popen([APPS / "prepare", endless, "--out", out, "--overwrite"]) as child:
                while child.poll() is None and not (out / ".gradus-partial" / "train_000000.bin").exists():
                    time.sleep(0.005)
                child.send_signal(number)
            self.assertIn(child.returncode, (128 + number, -number))
            self.assertEqual(prepared_ids(out), before)
        self.assertEqual(self.prepare(self.write("b.txt", "x")), [256, 120])


class Large(Workspace):
    def test_two_gigabytes_fit_in_500_megabytes(self) -> None:
        text, path = own_text(), self.folder / "large.jsonl.zst"
        lines = "".join(json.dumps({"text": text[at : at + 20_000]}) + "\n" for at in range(0, len(text), 20_000))
        frame = zstandard.compress(lines.encode())
        # A frame at a time, since a child's peak memory starts from its parent's.
        with path.open("wb") as file:
            file.writelines(frame for _ in range(2_000_000_000 // len(text) + 1))
        prepared = result("prepare", path, "--tokenizer", "bpe:8192", "--out", self.folder / "out")
        print(prepared)
        self.assertGreater(prepared["bytes"], 2e9)
        self.assertLess(prepared["peak_rss_mb"], 500)


if __name__ == "__main__":
    unittest.main()
