"""Downloads, against a hub on loopback."""

import array
import math
import os
import shlex
import subprocess
import unittest
from unittest import mock

from huggingface_hub import hf_hub_download
from loopback_hub import Hub
from programs import Workspace, own_text, result, run

FINEWEB = "datasets/kjj0/fineweb10B-gpt2/fineweb_"
TINY = shlex.split("--layers 1 --dim 32 --context 16 --steps 2 --batch 2")


def shard(first: int) -> bytes:
    header = array.array("i", [20240520, 1, 2000] + [0] * 253)
    return header.tobytes() + array.array("H", range(first, first + 2000)).tobytes()


class Downloads(Workspace):
    def setUp(self) -> None:
        super().setUp()
        self.hub = Hub()
        self.addCleanup(self.hub.server_close)
        self.addCleanup(self.hub.shutdown)
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.hub.server_port}/",
            "HF_HOME": str(self.folder / "home"),
        }
        self.enterContext(mock.patch.dict(os.environ, variables | {"no_proxy": "*"}, clear=True))
        self.hub.files = {f"{FINEWEB}train_00000{n}.bin": shard(n) for n in (1, 2, 3)}
        self.hub.files[f"{FINEWEB}val_000000.bin"] = shard(48000)
        self.out = self.folder / "fineweb"

    def publish(self, seed: int = 0) -> object:
        """Returns what the model generates."""
        text, out = self.write("a.txt", own_text()[:3000]), self.folder / f"run-{seed}"
        result("train_gpt", "--data", text, *TINY, "--seed", seed, "--out", out)
        self.hub.files |= {f"ada/tiny/{path.name}": path.read_bytes() for path in (out / "model").iterdir()}
        return result("generate", out)["ids"]

    def fetch(self, shards: int = 1) -> subprocess.CompletedProcess[str]:
        return run("fetch_fineweb", "--shards", shards, "--out", self.out)

    def assert_fetches(self, shards: int = 1) -> None:
        self.assertEqual(self.fetch(shards).returncode, 0)
        expected = [*map(shard, range(1, shards + 1)), shard(48000)]
        self.assertEqual([path.read_bytes() for path in sorted(self.out.glob("*.bin"))], expected)

    def test_a_model_lands_in_the_standard_cache(self) -> None:
        expected = self.publish()
        self.assert_fails(run("generate", "ada/tiny", HF_HUB_OFFLINE="1"), 2, "HF_HUB_OFFLINE")
        self.assertEqual(self.hub.requests, 0)
        self.assertEqual(result("generate", "ada/tiny")["ids"], expected)
        path = hf_hub_download(
            "ada/tiny", "model.safetensors", cache_dir=self.folder / "home/hub", local_files_only=True
        )
        with open(path, "rb") as file:
            self.assertEqual(file.read(), self.hub.files["ada/tiny/model.safetensors"])

        self.hub.requests = 0
        self.assertEqual(result("generate", "ada/tiny")["ids"], expected)
        self.assertEqual(result("generate", "ada/tiny", HF_HUB_OFFLINE="true")["ids"], expected)
        self.assertEqual(self.hub.requests, 1)
        self.hub.shutdown()
        self.hub.server_close()
        self.assertEqual(result("generate", "ada/tiny")["ids"], expected)
        self.assert_fails(run("generate", "ada/other"), 1, "cannot reach")

    def test_a_new_commit_is_followed_unless_one_is_named(self) -> None:
        first, pinned = self.publish(), f"ada/tiny@{self.hub.commit}"
        self.assertEqual(result("generate", "ada/tiny")["ids"], first)
        second, self.hub.commit = self.publish(seed=1), "d1" * 20
        self.assertNotEqual(first, second)
        self.assertEqual(result("generate", "ada/tiny")["ids"], second)
        self.assertEqual(result("generate", pinned)["ids"], first)

    def test_shards(self) -> None:
        expected = self.publish()
        self.hub.files["ada/tiny/part.safetensors"] = self.hub.files.pop("ada/tiny/model.safetensors")
        self.hub.files["ada/tiny/model.safetensors.index.json"] = b'{"weight_map": {"a": "part.safetensors"}}'
        self.assertEqual(result("generate", "ada/tiny")["ids"], expected)
        self.assertEqual(result("generate", "ada/tiny", HF_HUB_OFFLINE="1")["ids"], expected)

    def test_the_token_goes_to_the_hub_alone(self) -> None:
        expected, self.hub.token = self.publish(), "made-up"
        self.assert_fails(run("generate", "ada/tiny"), 2, "HF_TOKEN")
        self.assertEqual(result("generate", "ada/tiny", HF_TOKEN="made-up")["ids"], expected)
        self.assertFalse(self.hub.storage_saw_token)
        self.assert_fails(run("generate", "ada/other", HF_TOKEN="made-up"), 2, "ada/other: there is no such")

    def test_fineweb_has_the_chosen_shards_and_trains(self) -> None:
        self.assert_fetches(3)
        self.assert_fetches(2)
        self.assertEqual(len(self.hub.offsets), 4)
        trained = result("train_gpt", "--data", self.out, "--vocab", 50257, *TINY, "--out", self.folder / "run")
        self.assertAlmostEqual(trained["val_loss"], math.log(50257), delta=0.1)

    def test_a_broken_download_resumes(self) -> None:
        self.hub.break_after, self.hub.fails_from = 2000, 4000
        self.assert_fails(self.fetch(), 1, "broke off after 4000 bytes")
        self.assertFalse(self.out.exists())
        self.hub.fails_from, self.hub.offsets = None, []
        self.assert_fetches()
        self.assertEqual(self.hub.offsets, [4000, 0, 2000, 4000])

    def test_a_server_that_cannot_resume(self) -> None:
        self.hub.break_after, self.hub.resumes = 2000, False
        self.assert_fails(self.fetch(), 1, "broke off")
        self.hub.break_after = None
        self.assert_fetches()

    def test_hashes_are_verified(self) -> None:
        self.hub.damages = True
        self.assert_fails(self.fetch(), 1, "does not have the hub's hash")
        self.assertFalse(self.out.exists())
        self.hub.damages = False
        self.assert_fetches()
        (self.out / "fineweb_val_000000.bin").write_bytes(shard(7))
        self.assert_fetches()


if __name__ == "__main__":
    unittest.main()
