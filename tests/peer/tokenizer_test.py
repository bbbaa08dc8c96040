"""Our ids against those of Hugging Face's `tokenizers`."""

import itertools
import json
import random
import unittest
from unicodedata import ucd_3_2_0

from programs import Workspace, own_text, prepared_ids, result, run
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
PIECES = [
    *["It's", "WE'LL", "don't", "'re", "naïve", "e\u0301", "Ünïcödé", "İstanbul", "ſ", "Привет", "γειά", "Tiếng"],
    *["שָׁלוֹם", "مَرْحَبًا", "नमस्ते", "வணக்கம்", "สวัสดี", "你好，世界。", "こんにちは", "안녕하세요", "ሰላም", "𐌰𐌱", "𝔘𝟙"],
    *["😀", "👩\u200d👩\u200d👧", "👍🏽", "🇳🇴", "❤\ufe0f", "\U000e0041", "\U0010ffff", "\U00050000", "\ufffd"],
    *["0", "1234567", "3.14", "٣٤", "½", "Ⅷ", "x²", "1e-5", "def f(x):", "a->b[i]++;", "</div>", "\\n", "...", "$"],
    *[" ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", " \n", "\r\n", "\r", "\x0b", "\x0c", "\x1c", "\x85", "\xa0"],
    *[
        "\u1680",
        "\u180e",
        "\u2003",
        "\u200b",
        "\u2028",
        "\u2029",
        "\u202f",
        "\u3000",
        "\ufeff",
        "\0",
        "\x04",
        "\x7f",
    ],
    *["\u0301", "\u0323\u0307", "\u212b", "\u0958", "\u1100", "\u1161\u11a8", "▁", "▁▁a"],
    *["<|endoftext|>", "<|endoftext", "<|im_start|>", "<|im_end|>", "<|", "the end", "the end of", "of it"],
]


def mixed_documents() -> list[str]:
    rng = random.Random(0)
    documents = ["".join(rng.choices(PIECES, k=rng.randrange(40))) for _ in range(4000)]
    # The first characters of the oldest Unicode that both sides surely know, beside a letter and a digit
    known = [chr(code) for code in range(0xD800) if ucd_3_2_0.category(chr(code)) != "Cn"]
    return documents + ["".join(f"a{c}1{c} {c}" for c in known[at : at + 100]) for at in range(0, 12000, 100)]


class Comparison(Workspace):
    def compare(self, theirs: Tokenizer, name: str = "") -> None:
        """On short documents, and on one long text that is cut up as it streams."""
        theirs.save(str(self.folder / "tokenizer.json"))
        flags = ["--tokenizer", name or self.folder / "tokenizer.json"]
        mark = [theirs.get_vocab()["<|im_end|>" if name.endswith("Instruct") else "<|endoftext|>"]]
        documents = mixed_documents()
        lines = self.write("a.jsonl", "\n".join(json.dumps({"text": text}) for text in documents))
        encodings = theirs.encode_batch_fast(documents, add_special_tokens=False)
        self.assert_same_ids(self.prepare(lines, *flags), [id for each in encodings for id in mark + each.ids])

        text = own_text()[:100_000] + 2 * "".join(documents).replace("\r", "").replace("\0", "")
        expected = mark + theirs.encode(text, add_special_tokens=False).ids
        for threads in (1, 3):
            self.assert_same_ids(self.prepare(self.write("a.txt", text), *flags, "--threads", threads), expected)


class Settings(Comparison):
    def gpt2(self) -> Tokenizer:
        return Tokenizer.from_pretrained("distilbert/distilgpt2")

    def test_gpt2(self) -> None:
        self.compare(self.gpt2(), "distilbert/distilgpt2")

    def test_digits_first_and_added_tokens(self) -> None:
        theirs = self.gpt2()
        words = pre_tokenizers.ByteLevel(add_prefix_space=False)
        theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), words])
        theirs.add_tokens(["the end", "the end of", AddedToken("of it", normalized=False)])
        self.compare(theirs)

    def test_own_pattern(self) -> None:
        for pattern in (LLAMA3_WORDS, r"\s?\p{L}+|\d\d"):
            theirs = self.gpt2()
            rest = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), rest])
            description = json.loads(theirs.to_str())
            description["model"]["ignore_merges"] = True
            del description["model"]["merges"][3000:]  # So that whole words matter
            self.compare(Tokenizer.from_str(json.dumps(description)))

    def with_pattern(self, pattern: str) -> Tokenizer:
        """Each run of the letters below is one token, so the ids show every cut."""
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        runs = ["".join(run) for size in range(2, 5) for run in itertools.product("ab1Ġ", repeat=size)]
        vocab = {token: id for id, token in enumerate(alphabet + runs)}
        theirs = Tokenizer(models.BPE(vocab, [], ignore_merges=True))
        rest = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), rest])
        theirs.save(str(self.folder / "tokenizer.json"))
        return theirs

    def test_random_patterns_split_alike_or_are_refused(self) -> None:
        rng = random.Random(1)
        atoms = ["a", "b", "1", " ", ".", r"\s", r"\S", r"\d", r"\p{L}", r"\P{N}", r"\p{Latin}", "[ab]", r"[^\Sb]"]
        atoms += [
            "(?:a|b1)",
            "(?i:A)",
            r"\u0061",
            r"\x62",
            r"\h",
            "[a-z&&[^b]]",
            "[a[1]]",
            "(?:a(?!b))",
            r"\w",
            "(?:b$)",
        ]
        repeats = [
            "",
            "",
            "",
            "+",
            "?",
            "*",
            "+?",
            "++",
            "?+",
            "{2}",
            "{1,2}",
            "{1,2}+",
            "{2}+",
            "{2}?",
            "{,2}",
            "{1,2}?",
        ]
        text = "".join(rng.choices("aab11 \n", k=1500))
        data, accepted = self.write("a.txt", text), 0
        for round in range(120):
            branches = [
                "".join(rng.choice(atoms) + rng.choice(repeats) for _ in range(2)) for _ in range(1 + round % 2)
            ]
            pattern = "|".join(branches) if round else r"\p{N}{1,3}+|[ab]{2}"
            theirs = self.with_pattern(pattern)
            done = run(
                "prepare",
                data,
                "--tokenizer",
                self.folder / "tokenizer.json",
                "--out",
                self.folder / "out",
                "--overwrite",
            )
            with self.subTest(pattern):
                if done.returncode != 0 and round > 0:
                    self.assert_fails(done, 2, "which is not supported")
                    continue
                accepted += 1
                self.assert_same_ids(prepared_ids(self.folder / "out"), theirs.encode(text).ids)
        self.assertGreater(accepted, 40)

    def test_nfc_as_in_qwen(self) -> None:
        theirs = self.gpt2()
        theirs.normalizer = normalizers.NFC()
        words = pre_tokenizers.Split(Regex(LLAMA3_WORDS.replace("{1,3}", "")), "isolated")
        theirs.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
        self.compare(theirs)

    def test_sentencepiece_as_in_mistral(self) -> None:
        learner = Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.Split(Regex("▁*[^▁]+"), "isolated")
        text = (own_text()[:100_000] + "".join(mixed_documents()[:300])).replace(" ", "▁")
        learner.train_from_iterator(
            [text], trainers.BpeTrainer(vocab_size=1500, limit_alphabet=120, show_progress=False)
        )
        learned = json.loads(learner.to_str())["model"]
        tokens = [*learned["vocab"], "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
        merges = [tuple(merge) for merge in learned["merges"]]
        older = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        for normalizer, scheme, splits, falls_back, fuses in [
            (None, "first", False, True, True),
            (None, "always", True, False, True),
            (None, "never", False, False, False),
            (older, None, False, True, True),
        ]:
            vocab = {token: id for id, token in enumerate(tokens)}
            theirs = Tokenizer(
                models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=fuses, byte_fallback=falls_back)
            )
            if normalizer:
                theirs.normalizer = normalizer
            else:
                theirs.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=splits)
            theirs.add_special_tokens(["<|endoftext|>"])
            theirs.add_tokens(["<|im_end|>", "the end"])
            with self.subTest(scheme):
                self.compare(theirs)

    def test_long_runs(self) -> None:
        text = "a" * 1_000_000 + " " * 1_000_000 + "b"
        ours = self.prepare(self.write("a.txt", text), "--tokenizer", "distilbert/distilgpt2")
        self.assert_same_ids(ours[1:], self.gpt2().encode(text).ids)

    def test_ours_open_in_tokenizers(self) -> None:
        for name in ("bytes", "bpe:2000"):
            text = own_text() + "".join(mixed_documents()[:500]).replace("\0", "")  # A text file may have no NUL.
            self.prepare(self.write("own.txt", text), "--tokenizer", name)
            self.compare(Tokenizer.from_file(str(self.folder / "out" / "tokenizer.json")))

    def test_learned_tokens_compress_as_well(self) -> None:
        text = own_text().replace("<|endoftext|>", "")
        theirs = Tokenizer(models.BPE())
        theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        theirs.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        theirs.train_from_iterator([text], trainers.BpeTrainer(vocab_size=1999, initial_alphabet=alphabet))
        flags = ["--tokenizer", "bpe:2000", "--val-fraction", 0, "--out", self.folder / "out"]
        ours = result("prepare", self.write("a.txt", text), *flags)
        self.assertEqual(ours["vocab"], 2000)
        # Both take the commonest pair, and differ only in ties.
        self.assertAlmostEqual(ours["tokens"] / len(theirs.encode(text).ids), 1, delta=0.002)


class Published(Comparison):
    def test_published(self) -> None:
        for name in ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"):
            self.compare(Tokenizer.from_pretrained(name), name)


if __name__ == "__main__":
    unittest.main()
