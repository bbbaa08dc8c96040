"""Writes a few valid files for each fuzzer to start from: seeds.py FOLDER."""

import json
import struct
import sys
from pathlib import Path


def safetensors(dtype: str, width: int) -> bytes:
    header = {
        "__metadata__": {"gradus.checksum": "0"},
        "a": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]},
        "b": {"dtype": "F32", "shape": [], "data_offsets": [6 * width, 6 * width + 4]},
    }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(range(6 * width + 4))


def token_file(magic: int, version: int, code: str) -> bytes:
    return struct.pack("<3i", magic, version, 4).ljust(1024, b"\0") + struct.pack(f"<4{code}", 1, 2, 3, 50256)


def tokenizer(steps: list[dict[str, object]], merges: list[object], ignore_merges: bool) -> bytes:
    vocab = {token: id for id, token in enumerate(["a", "b", "Ġ", "1", "ab", "Ġab", "abab", "<|endoftext|>"])}
    added = [{"id": 7, "content": "<|endoftext|>"}, {"id": 8, "content": "b a", "normalized": True}]
    pre_tokenizer = {"type": "Sequence", "pretokenizers": [*steps, {"type": "ByteLevel", "use_regex": True}]}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": ignore_merges}
    return json.dumps({"added_tokens": added, "pre_tokenizer": pre_tokenizer, "model": model}).encode()


SEEDS = {
    "safetensors": [safetensors(*kind) for kind in [("F64", 8), ("F16", 2), ("BF16", 2), ("I64", 8), ("BOOL", 1)]],
    "token_file": [token_file(20240520, 1, "H"), token_file(20240801, 7, "I"), bytes(8)],
    "tokenizer": [
        tokenizer([], ["a b", "Ġ ab", "ab ab"], False),
        tokenizer([], [], False),
        tokenizer([{"type": "Digits", "individual_digits": True}], [["a", "b"]], True),
        tokenizer(
            [{"type": "Split", "pattern": {"Regex": r"\s+|[^\s1]+"}, "behavior": "Isolated"}], ["a b"], False
        ),
    ],
}

if __name__ == "__main__":
    for reader, files in SEEDS.items():
        folder = Path(sys.argv[1], reader)
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(files):
            (folder / f"seed-{number}").write_bytes(content)
