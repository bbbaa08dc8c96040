"""Times Gradus beside tiktoken, tokenizers, transformers and llama.cpp, on the same threads.

    python tests/peer/corpora_speed.py [--text FILE] [--llama-bench PROGRAM] [--threads N]

Our times include reading the text and writing the tokens; the peers' start from strings in memory.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import tiktoken
import torch
import transformers
from huggingface_hub import hf_hub_download
from programs import result
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

GPT2 = "openai-community/gpt2"
GPT2_WORDS = (
    r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"""  # tiktoken's form
)
PROMPT, TOKENS = "The gradient of the loss is", 64


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def show(task: str, unit: str, **figures: float) -> None:
    print(
        f"{task:<34}" + "  ".join(f"{name} {figure:.3g}" for name, figure in figures.items()) + f"  {unit}",
        flush=True,
    )


def gpt2_description() -> Any:
    return json.loads(Path(hf_hub_download(GPT2, "tokenizer.json")).read_text(encoding="utf-8"))["model"]


def gpt2_in_tiktoken() -> tiktoken.Encoding:
    visible = [byte for byte in range(256) if 32 < byte < 127 or (byte > 160 and byte != 173)]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(byte): byte for byte in visible} | {chr(256 + i): byte for i, byte in enumerate(hidden)}
    ranks = {
        bytes(map(byte_of.__getitem__, token)): id
        for token, id in gpt2_description()["vocab"].items()
        if id < 50256
    }
    return tiktoken.Encoding("gpt2", pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={})


def time_tokenizers(text: str, folder: Path, threads: int) -> None:
    documents = [text[at : at + 100_000] for at in range(0, len(text), 100_000)]
    lines = folder / "text.jsonl"
    lines.write_text("".join(json.dumps({"text": each}) + "\n" for each in documents))
    megabytes, peer = len(text.encode()) / 1e6, gpt2_in_tiktoken()
    tokens = sum(map(len, peer.encode_ordinary_batch(documents)))

    def prepare(tokenizer: str, count: int) -> Any:
        return result(
            "prepare", lines, "--tokenizer", tokenizer, "--threads", count, "--out", folder / "out", "--overwrite"
        )

    def time_encoding(count: int) -> None:
        runs = [prepare(GPT2, count) for _ in range(3)]
        assert runs[0]["tokens"] == tokens + len(documents)
        ours = min(run["tokenizing_seconds"] for run in runs)
        theirs = seconds(lambda: peer.encode_ordinary_batch(documents, num_threads=count), 2)
        show(
            f"Encode {megabytes:.0f} MB, {count} threads",
            "MB/s",
            gradus=megabytes / ours,
            tiktoken=megabytes / theirs,
        )

    def learn() -> None:
        learner = Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        learner.train_from_iterator(
            documents, trainers.BpeTrainer(vocab_size=8192, initial_alphabet=alphabet, show_progress=False)
        )

    for count in sorted({1, threads}):
        time_encoding(count)
    show(
        "Learn 8,192 (ours also encodes)",
        "s",
        gradus=seconds(lambda: prepare("bpe:8192", threads)),
        tokenizers=seconds(learn, 1),
    )


def write_gguf(path: Path, dtype: str) -> None:
    """GPT-2 for llama.cpp, with its matrices in `dtype`."""
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(12)
    writer.add_context_length(1024)
    writer.add_embedding_length(768)
    writer.add_feed_forward_length(3072)
    writer.add_head_count(12)
    writer.add_layer_norm_eps(1e-5)
    description = gpt2_description()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(description["vocab"], key=description["vocab"].get))
    writer.add_token_merges(description["merges"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, 12)
    for name, weights in load_file(hf_hub_download(GPT2, "model.safetensors")).items():
        if name.endswith(".attn.bias"):
            continue
        is_matrix = weights.ndim == 2 and name != "wpe.weight"
        kind = gguf.GGMLQuantizationType[dtype.upper() if is_matrix else "F32"]
        rows = weights.T.copy() if is_matrix and name != "wte.weight" else weights
        writer.add_tensor(
            str(names.get_name(name, (".weight", ".bias"))), gguf.quantize(rows, kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_generation(dtype: str, folder: Path, threads: int, llama_bench: str | None) -> None:
    flags = [
        GPT2,
        "--prompt",
        PROMPT,
        "--temperature",
        0,
        "--threads",
        threads,
        "--dtype",
        dtype,
        "--device",
        "cpu",
    ]
    asking = seconds(lambda: result("generate", *flags, "--tokens", 1))
    offline = seconds(lambda: result("generate", *flags, "--tokens", 1, HF_HUB_OFFLINE="1"))
    show(f"Start to first token, {dtype}", "s", offline=offline, asking_the_hub=asking)
    rates = {"gradus": max(result("generate", *flags, "--tokens", TOKENS)["tokens_per_s"] for _ in range(3))}

    torch.set_num_threads(threads)
    precision = torch.float32 if dtype == "f32" else torch.bfloat16
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(GPT2, dtype=precision)
    ids = torch.tensor([Tokenizer.from_pretrained(GPT2).encode(PROMPT).ids])
    length = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    rates["transformers"] = TOKENS / seconds(lambda: model.generate(ids, do_sample=False, **length))
    if llama_bench:
        write_gguf(folder / "gpt2.gguf", dtype)
        options = f"-p 0 -n {TOKENS} -t {threads} -r 3 -o json -m".split()
        output = subprocess.run(
            [llama_bench, *options, folder / "gpt2.gguf"], capture_output=True, check=True
        ).stdout
        rates["llama.cpp"] = max(json.loads(output)[0]["samples_ts"])
    show(f"Generate {TOKENS} tokens, {dtype}", "tokens/s", **rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--text", type=Path, default="/usr/share/dictd/gcide.dict.dz", help="UTF-8, or Debian's dict-gcide"
    )
    parser.add_argument("--llama-bench")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    content = options.text.read_bytes()
    text = gzip.decompress(content).decode("cp1252") if options.text.suffix == ".dz" else content.decode()
    with tempfile.TemporaryDirectory() as folder:
        time_tokenizers(text, Path(folder), options.threads)
        for dtype in ("f32", "bf16"):
            time_generation(dtype, Path(folder), options.threads, options.llama_bench)


if __name__ == "__main__":
    main()
