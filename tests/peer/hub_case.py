"""What the tests of downloads share: a hub on loopback, a scratch cache, and Python's client as the oracle."""

import array
import contextlib
import functools
import hashlib
import importlib
import json
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import huggingface_hub
from huggingface_hub import constants, errors
from loopback_hub import Hub
from programs import Workspace, own_text, result, run

FINEWEB = "kjj0/fineweb10B-gpt2"
VALIDATION = "fineweb_val_000000.bin"
TINY = shlex.split("--layers 1 --dim 32 --context 16 --steps 2 --batch 2")
BRIEFLY = ("--tokens", 8, "--threads", 1, "--stop=false")
NO_WAIT = {"Retry-After": 0}


def shard(first: int) -> bytes:
    header = array.array("i", [20240520, 1, 2000] + [0] * 253)
    return header.tobytes() + array.array("H", range(first, first + 2000)).tobytes()


@functools.cache
def trained_model(seed: int) -> tuple[dict[str, bytes], list[int]]:
    """Its files, and what it generates."""
    with tempfile.TemporaryDirectory() as name:
        text, out = Path(name) / "a.txt", Path(name) / "run"
        text.write_text(own_text()[:3000], encoding="utf-8")
        result("train_gpt", "--data", text, *TINY, "--seed", seed, "--out", out)
        files = {path.name: path.read_bytes() for path in (out / "model").iterdir()}
        return files, result("generate", out, *BRIEFLY)["ids"]


def digest(content: bytes) -> str:
    """unittest takes minutes to show how long byte strings differ."""
    return hashlib.sha256(content).hexdigest()


def contents(folder: Path) -> dict[str, str]:
    """Each file's digest and each link's target."""
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else digest(path.read_bytes())
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


class HubCase(Workspace):
    def setUp(self) -> None:
        super().setUp()
        self.hub = self.start(Hub())
        foreign = ("HF_", "HUGGING", "TRANSFORMERS_", "XDG_", "SSL_CERT", "CURL_")
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")
        }
        variables |= {
            "HF_ENDPOINT": f"{self.hub.url}/",
            "HF_HOME": str(self.folder / "home"),
            "HOME": str(self.folder / "user"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        self.enterContext(mock.patch.dict(os.environ, variables, clear=True))
        self.hub.files = {f"datasets/{FINEWEB}/fineweb_train_00000{n}.bin": shard(n) for n in (1, 2, 3)}
        self.hub.files[f"datasets/{FINEWEB}/{VALIDATION}"] = shard(48000)
        self.cache, self.out = self.folder / "home/hub", self.folder / "fineweb"
        self.model_cache = self.cache / "models--ada--tiny"
        self.data_cache = self.cache / "datasets--kjj0--fineweb10B-gpt2"
        self.publish()
        huggingface_hub.logging.set_verbosity(logging.CRITICAL)

    def start(self, hub: Hub) -> Hub:
        self.addCleanup(hub.stop)
        return hub

    def publish(self, seed: int = 0, name: str = "ada/tiny") -> None:
        files, self.expected = trained_model(seed)
        self.hub.files |= {f"{name}/{file}": content for file, content in files.items()}

    def clear_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        self.hub.requests, self.hub.tokens, self.hub.offsets = [], [], []

    def python_download(self, file: str = "config.json", name: str = "ada/tiny", **variables: str) -> Path:
        """Its waits are skipped, and listed in `python_waits`."""
        self.python_waits: list[float] = []
        name, _, revision = name.partition("@")
        defaults = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        with mock.patch.dict(os.environ, defaults | variables), mock.patch("time.sleep", self.python_waits.append):
            importlib.reload(constants)  # It reads the variables on import.
            kind = "dataset" if name == FINEWEB else "model"
            return Path(huggingface_hub.hf_hub_download(name, file, revision=revision or None, repo_type=kind))

    def python_downloads_model(
        self, name: str = "ada/tiny", weights=("model.safetensors",), **variables: str
    ) -> None:
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", *weights):
            self.python_download(file, name, **variables)
        for file in (
            "special_tokens_map.json",
            "added_tokens.json",
            "generation_config.json",
            "chat_template.jinja",
        ):
            with contextlib.suppress(errors.EntryNotFoundError):
                self.python_download(file, name, **variables)

    def generate(self, name: str = "ada/tiny", **variables: str) -> subprocess.CompletedProcess[str]:
        return run("generate", name, *BRIEFLY, "--json", **variables)

    def assert_generates(self, name: str = "ada/tiny", **variables: str) -> str:
        """Returns the notes."""
        done = self.generate(name, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(json.loads(done.stdout)["ids"], self.expected)
        return done.stderr

    def fetch(self, shards: int = 1, **variables: str) -> subprocess.CompletedProcess[str]:
        return run("fetch_fineweb", "--shards", shards, "--out", self.out, **variables)

    def assert_fetches(self, shards: int = 1, **variables: str) -> str:
        """Returns the notes."""
        done = self.fetch(shards, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        expected = [*map(shard, range(1, shards + 1)), shard(48000)]
        self.assertEqual(
            [digest(path.read_bytes()) for path in sorted(self.out.glob("*.bin"))], [*map(digest, expected)]
        )
        return done.stderr
