"""Downloads, against a hub on loopback. Python's client, on the same hub, is the oracle."""

import hashlib
import json
import math
import os
import pwd
import re
import shutil
import ssl
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
from hub_case import FINEWEB, NO_WAIT, TINY, VALIDATION, HubCase, contents, digest, shard
from huggingface_hub import errors, scan_cache_dir
from huggingface_hub.utils import WeakFileLock
from loopback_hub import SILENCE, Hub, xet_hash
from programs import APPS, ROOT, result, run

VALIDATION_HASH = digest(shard(48000))


def waits_in(notes: str) -> list[int]:
    return [int(seconds) for seconds in re.findall(r"trying again in (\d+)s", notes)]


class Variables(HubCase):
    def test_the_place_of_the_cache(self) -> None:
        account = pwd.getpwuid(os.getuid())
        by_name = f"~{account.pw_name}/{os.path.relpath(self.folder, os.path.realpath(account.pw_dir))}"
        cases = [
            {"HF_HOME": "~/a"},
            {"HF_HOME": "$PLACE/b"},
            {"HF_HOME": "${PLACE}/c$UNSET/${UNSET}$/${d/~"},
            {"HF_HUB_CACHE": "~/e$SUFFIX.$SUFFIX"},
            {"HUGGINGFACE_HUB_CACHE": "$PLACE/f"},
            {"HUGGINGFACE_HUB_CACHE": "~/g", "HF_HUB_CACHE": "~/h"},
        ]
        if os.access(account.pw_dir, os.X_OK):
            cases.append({"HF_HOME": f"{by_name}/i"})
        os.environ |= {"PLACE": str(self.folder), "SUFFIX": "1"}
        for variables in cases:
            with self.subTest(variables):
                self.assert_generates(**variables)
                path = self.python_download("model.safetensors", HF_HUB_OFFLINE="1", **variables)
                self.assertTrue(path.is_relative_to(self.folder.resolve()))

    def test_the_choice_of_token(self) -> None:
        self.write("home/token", "\n  at-home\r\n")
        self.write("user/elsewhere", "in-file\n")
        for variables, token in [
            ({}, "at-home"),
            ({"HF_TOKEN_PATH": "~/elsewhere"}, "in-file"),
            ({"HF_TOKEN_PATH": "$HOME/missing"}, None),
            ({"HF_TOKEN": " new\r\n", "HUGGING_FACE_HUB_TOKEN": "old"}, "new"),
            ({"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "old"}, "old"),
            ({"HF_TOKEN": " ", "HUGGING_FACE_HUB_TOKEN": "old"}, "at-home"),
            ({"HF_TOKEN": "two\r\nlines"}, "twolines"),
            ({"HF_TOKEN": "new", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes"}, None),
        ]:
            with self.subTest(variables):
                self.hub.tokens = []
                self.python_download(**variables)
                self.assert_generates(**variables)
                self.assertEqual(set(self.hub.tokens), {token and f"Bearer {token}"})
        self.assertIn("without a Hugging Face token", self.assert_generates(HF_TOKEN_PATH=str(self.folder)))

    def test_offline(self) -> None:
        self.assert_fails(self.generate(HF_HUB_OFFLINE="1"), 2, "HF_HUB_OFFLINE")
        self.assert_fails(self.generate(TRANSFORMERS_OFFLINE="1"), 2, "TRANSFORMERS_OFFLINE")
        self.assertEqual(self.hub.requests, [])
        self.python_downloads_model()
        for variables, requests in [
            ({}, 1),
            ({"HF_HUB_OFFLINE": "True"}, 0),
            ({"HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "on"}, 0),
            ({"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1"}, 1),
        ]:
            for client in (self.python_download, self.assert_generates):
                self.hub.requests = []
                client(**variables)
                self.assertEqual(len(self.hub.requests), requests, variables)

    def test_timeouts(self) -> None:
        self.assert_fails(self.generate(HF_HUB_DOWNLOAD_TIMEOUT="soon"), 2, "HF_HUB_DOWNLOAD_TIMEOUT")
        self.assert_generates()
        self.hub.fail(SILENCE)
        self.assertIn("Timeout was reached; using the cache", self.assert_generates(HF_HUB_ETAG_TIMEOUT="1"))

    def test_a_download_that_stalls(self) -> None:
        self.hub.fail(SILENCE, times=1, path_part="storage")
        self.assertIn("Timeout was reached; trying again", self.assert_generates(HF_HUB_DOWNLOAD_TIMEOUT="1"))

    def test_a_proxy(self) -> None:
        proxy = self.start(Hub())
        proxy.files = self.hub.files
        huggingface_hub.close_session()
        self.addCleanup(huggingface_hub.close_session)
        self.python_download(HTTP_PROXY=proxy.url)
        self.assert_generates(HTTP_PROXY=proxy.url)
        self.assertEqual(self.hub.requests, [])
        self.assert_generates(HTTP_PROXY=proxy.url, NO_PROXY="127.0.0.1")
        self.assertEqual(len(self.hub.requests), 1)
        self.clear_cache()
        refused = self.generate(HTTPS_PROXY=proxy.url, HF_ENDPOINT=self.hub.url.replace("http", "https"))
        self.assert_fails(refused, 1, "the proxy answers with HTTP 501")
        self.assertEqual(waits_in(refused.stderr), [])

    def test_certificates(self) -> None:
        key, certificate = self.folder / "key.pem", self.write("trusted/hub.pem", "")
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hub -addext"
        names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
        subprocess.run(
            [*request.split(), names, "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        subprocess.run(["openssl", "rehash", certificate.parent], check=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        secure = self.start(Hub(tls))
        secure.files, os.environ["HF_ENDPOINT"] = self.hub.files, secure.url
        untrusted = self.generate()
        self.assert_fails(untrusted, 1, "certificate")
        self.assertEqual(waits_in(untrusted.stderr), [])
        self.assert_generates(SSL_CERT_FILE=str(certificate))
        self.assertNotIn("using the cache", self.assert_generates(SSL_CERT_DIR=str(certificate.parent)))
        self.assertNotIn("using the cache", self.assert_generates(CURL_CA_BUNDLE=str(certificate)))


class Cache(HubCase):
    def assert_same_cache(self, name: str = "ada/tiny", **variables: str) -> None:
        """Each client writes the same files, and reads the other's without a request."""
        self.clear_cache()
        self.python_downloads_model(name, **variables)
        theirs, self.hub.requests = contents(self.model_cache), []
        self.assert_generates(name, HF_HUB_OFFLINE="1")
        self.assertEqual(self.hub.requests, [])
        self.clear_cache()
        self.assert_generates(name, **variables)
        self.assertEqual(contents(self.model_cache), theirs)
        self.python_downloads_model(name, HF_HUB_OFFLINE="1")
        self.assertEqual(scan_cache_dir(self.cache).warnings, [])

    def test_the_layout(self) -> None:
        self.assert_same_cache()
        ours = (self.cache / "CACHEDIR.TAG").read_text()
        self.clear_cache()
        self.python_download()
        self.assertTrue(ours and (self.cache / "CACHEDIR.TAG").read_text().startswith(ours))

    def test_without_symbolic_links(self) -> None:
        self.assert_same_cache(HF_HUB_DISABLE_SYMLINKS="1")
        self.clear_cache()
        self.assert_generates()
        before, self.hub.commit = contents(self.model_cache / "blobs"), "d1" * 20
        self.assert_generates(HF_HUB_DISABLE_SYMLINKS="1")
        self.assertEqual(contents(self.model_cache / "blobs"), before)
        self.assertEqual(len(self.hub.offsets), 1)

    def test_revisions(self) -> None:
        self.hub.revisions = {"refs/pr/1", "v1.0+a#b%c", "größe@2", self.hub.commit[:7]}
        for revision in [*sorted(self.hub.revisions), self.hub.commit]:
            with self.subTest(revision):
                self.assert_same_cache(f"ada/tiny@{revision}")

    def test_a_tuned_model_keeps_its_templates_and_its_adapter_the_commit(self) -> None:
        self.hub.files["ada/tiny/additional_chat_templates/tools.jinja"] = b"{{ tools }}"
        self.hub.revisions.add("v2")
        out, data = self.folder / "run", self.write("a.txt", "the gradient " * 50)
        result("train_gpt", "--init", "ada/tiny@v2", "--lora", 2, "--steps", 1, "--data", data, "--out", out)
        self.assertEqual((out / "model/additional_chat_templates/tools.jinja").read_text(), "{{ tools }}")
        config = json.loads((out / "adapter/adapter_config.json").read_text())
        self.assertEqual((config["base_model_name_or_path"], config["revision"]), ("ada/tiny", self.hub.commit))

    def test_a_repository_in_sha256(self) -> None:
        self.hub.commit = "e2" * 32
        self.assert_same_cache()
        self.assert_same_cache(f"ada/tiny@{self.hub.commit}")

    def test_small_files_behind_a_redirect(self) -> None:
        self.hub.redirects_small_files = True
        self.assert_same_cache()

    def test_a_renamed_repository(self) -> None:
        self.publish(name="bob/tiny")
        self.hub.moved = {"ada/tiny": "/bob/tiny"}
        self.hub.token = os.environ["HF_TOKEN"] = "made-up"
        self.assert_same_cache()

    def test_names_that_the_hub_forbids(self) -> None:
        for name in ["ada/a--b", "ada/a..b", "ada/tiny.git", "ada/-a", "ada/a.", "ada/" + "a" * 97]:
            self.assertRaises(errors.HFValidationError, self.python_download, name=name)
            self.assert_fails(self.generate(name), 2, "there is no such folder")
        for revision in ["", "../x", "a/../../x", "/x", "a//b", "a/"]:
            self.assert_fails(self.generate(f"ada/tiny@{revision}"), 2, "there is no such folder")
        self.assertEqual(self.hub.requests, [])

    def test_gpt2_under_either_name(self) -> None:
        self.publish(name="openai-community/gpt2")
        self.hub.moved = {"gpt2": "/openai-community/gpt2"}
        self.python_downloads_model("gpt2")
        self.assert_generates("gpt2", HF_HUB_OFFLINE="1")
        self.assert_generates("gpt2@main")
        self.assertEqual(len(self.hub.offsets), 1)
        self.clear_cache()
        self.assert_generates("gpt2")
        self.python_downloads_model("openai-community/gpt2", HF_HUB_OFFLINE="1")

    def test_a_new_commit_is_followed_unless_one_is_named(self) -> None:
        first, pinned = self.expected, f"ada/tiny@{self.hub.commit}"
        self.assert_generates()
        self.publish(seed=1)
        self.hub.commit = "d1" * 20
        self.assertNotEqual(first, self.expected)
        self.assert_generates()
        self.assert_generates(HF_HUB_OFFLINE="1")
        self.expected, self.hub.requests = first, []
        self.assert_generates(pinned)
        self.assertEqual(self.hub.requests, [])

    def test_a_failed_update_keeps_the_old_model(self) -> None:
        old = self.expected
        self.assert_generates()
        self.publish(seed=1)
        self.hub.commit, self.hub.fails_from, self.expected = "d1" * 20, 0, old
        self.assert_fails(self.generate(), 1, "broke off")
        self.assert_generates(HF_HUB_OFFLINE="1")

    def test_a_ref_that_cannot_be_written(self) -> None:
        self.assert_generates()
        self.hub.revisions.add("main/below")
        self.assertIn("will not remember", self.assert_generates("ada/tiny@main/below"))
        ref = self.write(f"{self.model_cache}/refs/main", "../my notes")
        self.assertIn("will not remember", self.assert_generates())
        self.assertEqual(ref.read_text(), "../my notes")

    def publish_in_shards(self) -> None:
        self.hub.files["ada/tiny/part #1.safetensors"] = self.hub.files.pop("ada/tiny/model.safetensors")
        self.hub.files["ada/tiny/model.safetensors.index.json"] = b'{"weight_map": {"a": "part #1.safetensors"}}'

    def test_shards_and_the_mark_of_absence(self) -> None:
        self.publish_in_shards()
        self.assertRaises(errors.RemoteEntryNotFoundError, self.python_download, "model.safetensors")
        self.python_downloads_model(weights=("model.safetensors.index.json", "part #1.safetensors"))
        theirs = contents(self.model_cache)
        self.assertIn(f".no_exist/{self.hub.commit}/model.safetensors", theirs)
        self.clear_cache()
        self.assert_generates()
        self.assertEqual(contents(self.model_cache), theirs)
        self.assert_generates(HF_HUB_OFFLINE="1")

    def test_a_plain_404_is_not_remembered(self) -> None:
        self.publish_in_shards()
        self.hub.has_error_codes = False
        self.assertRaises(errors.LocalEntryNotFoundError, self.python_download, "model.safetensors")
        self.assert_generates()
        self.assert_fails(self.generate(f"ada/tiny@{'ab' * 20}"), 2, "no config.json")
        self.hub.has_error_codes = True
        self.assert_fails(self.generate(f"ada/tiny@{'ab' * 20}"), 2, "no branch, tag or commit")
        self.assertFalse((self.model_cache / ".no_exist").exists())

    def test_a_wrong_mark_blocks_no_model(self) -> None:
        for file in ("config.json", "model.safetensors", "model.safetensors.index.json"):
            self.write(f"{self.model_cache}/.no_exist/{self.hub.commit}/{file}", "")
        self.assert_generates(f"ada/tiny@{self.hub.commit}")

    def test_the_config_is_checked_before_the_weights(self) -> None:
        config = json.loads(self.hub.files["ada/tiny/config.json"]) | {"model_type": "llama"}
        for change, cause in [
            ({"model_type": "bert"}, "bert"),
            ({"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling"),
            ({"quantization_config": {"bits": 4}}, "quantization_config"),
            ({"gradus_format": 99}, "a newer Gradus"),
        ]:
            self.clear_cache()
            self.hub.files["ada/tiny/config.json"] = json.dumps(config | change).encode()
            self.assert_fails(self.generate(), 2, cause)
            self.assertEqual({Path(request).name for request in self.hub.requests}, {"config.json"})

    def test_pythons_lock_is_respected(self) -> None:
        self.python_download(VALIDATION, FINEWEB)
        (path,) = self.cache.glob(".locks/*/*.lock")
        self.clear_cache()
        path.parent.mkdir(parents=True)
        with WeakFileLock(path):
            command = [APPS / "fetch_fineweb", "--out", self.out]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            assert process.stderr
            self.assertIn("Waiting for another download", process.stderr.readline())
            self.assertEqual(self.hub.offsets, [])
        process.communicate()
        self.assertEqual(process.returncode, 0)

    def test_two_downloads_where_locks_have_no_effect(self) -> None:
        self.hub.pauses.release()
        with ThreadPoolExecutor() as pool:
            first = pool.submit(self.assert_fetches)
            try:
                self.assertTrue(self.hub.has_paused.wait(60))
                (self.cache / ".locks").rename(self.folder / "locks")
                self.assert_fetches()
            finally:
                self.hub.proceed.set()
            first.result()
        self.assertEqual(scan_cache_dir(self.cache).incomplete_files, frozenset())


class Faults(HubCase):
    def test_which_errors_are_retried(self) -> None:
        for status in (400, 401, 403, 408, 429, 500, 501, 502, 503, 504):
            with self.subTest(status):
                self.clear_cache()
                self.hub.faults = []
                self.hub.fail(status, NO_WAIT, times=2)
                try:
                    python_recovers = self.python_download().exists()
                except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError):
                    python_recovers = False
                self.clear_cache()
                self.hub.faults[0].times = 2
                self.assertEqual(self.generate().returncode == 0, python_recovers)

    def test_each_request_is_retried(self) -> None:
        for method, part in [("HEAD", "tokenizer"), ("GET", "config"), ("GET", "resolve"), ("GET", "storage")]:
            self.hub.fail(429, NO_WAIT, times=2, method=method, path_part=part)
        self.assertEqual(waits_in(self.assert_generates()), [0] * 8)

    def test_waits_are_bounded(self) -> None:
        self.hub.fail(503, NO_WAIT)
        done = self.generate()
        self.assert_fails(done, 1, "HTTP 503")
        self.assertEqual(len(self.hub.requests), 6)
        for headers in [
            {"Retry-After": 601},
            {"Retry-After": "9" * 30},
            {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"},
            {"RateLimit": '"resolvers"; r=0; t=3600'} | NO_WAIT,
        ]:
            self.hub.faults, self.hub.requests = [], []
            self.hub.fail(429, headers)
            self.assert_fails(self.generate(), 1, "asks for a wait")
            self.assertEqual(len(self.hub.requests), 1)

    def test_the_length_of_a_wait(self) -> None:
        """The program is stopped once it has announced its wait."""
        for status, headers, ours, theirs in [
            (503, {}, 1, 1),
            (503, {"Retry-After": "soon"}, 1, 1),
            (503, {"Retry-After": 30}, 30, 31),
            (429, {"RateLimit": '"resolvers";r=0;t=55', "Retry-After": 3}, 56, 56),
            (429, {"RateLimit": '"resolvers";r=9;t=55'}, 1, 1),
        ]:
            self.clear_cache()
            self.hub.faults = []
            self.hub.fail(status, headers)
            self.assertRaises(errors.LocalEntryNotFoundError, self.python_download)
            self.assertEqual(self.python_waits[0], theirs)
            with subprocess.Popen([APPS / "fetch_fineweb", "--out", self.out], stderr=subprocess.PIPE) as process:
                assert process.stderr
                line = process.stderr.readline().decode()
                process.kill()
            self.assertEqual(waits_in(line), [ours])

    def test_a_cached_model_outlives_any_error(self) -> None:
        self.assert_generates()
        for status, headers in [
            (401, {}),
            (403, {"X-Error-Code": "GatedRepo"}),
            (404, {"X-Error-Code": "RepoNotFound"}),
            (404, {}),
            (429, {"Retry-After": 30}),
            (503, {}),
            (200, {}),  # A network's login page
            (200, {"X-Repo-Commit": "../x", "ETag": "../y"}),
        ]:
            with self.subTest(status=status, headers=headers):
                self.hub.faults = []
                self.hub.fail(status, headers)
                self.python_download()
                self.hub.requests = []
                self.assertIn("using the cache", self.assert_generates())
                self.assertEqual(len(self.hub.requests), 1)
        self.hub.stop()
        self.assert_generates()
        done = self.generate("ada/other")
        self.assert_fails(done, 1, "cannot reach")
        self.assertEqual(waits_in(done.stderr), [1])

    def test_a_login_page_is_not_cached(self) -> None:
        self.hub.fail(200, {"ETag": '"page"'})
        for name in ("ada/tiny", f"ada/tiny@{self.hub.commit}"):
            self.assertRaises(errors.LocalEntryNotFoundError, self.python_download, name=name)
            self.assert_fails(self.generate(name), 1, "check HF_ENDPOINT")
        self.assertEqual(contents(self.cache), {})

    def test_a_busy_hub_is_asked_for_what_the_cache_lacks(self) -> None:
        self.python_download()
        self.hub.fail(503, NO_WAIT, times=3)
        self.assert_generates()

    def test_an_optional_file_cannot_fail_a_cached_model(self) -> None:
        for file in ("config.json", "model.safetensors"):
            self.python_download(file)
        self.hub.fail(401)
        tokenizer = self.write("tokenizer.json", self.hub.files["ada/tiny/tokenizer.json"])
        done = run("generate", f"ada/tiny@{self.hub.commit}", "--tokenizer", tokenizer, "--tokens", 1)
        self.assert_fails(done, 0, "Going on without tokenizer.json")

    def test_what_the_hub_has_removed_is_not_taken_from_the_cache(self) -> None:
        self.assert_generates()
        self.hub.revisions = set()
        self.assert_fails(self.generate(), 2, "no branch, tag or commit called main")
        self.assertRaises(errors.RevisionNotFoundError, self.python_download)
        self.hub.revisions, self.hub.commit = {"main"}, "d1" * 20
        del self.hub.files["ada/tiny/config.json"]
        self.assert_fails(self.generate(), 2, "no config.json")
        self.assertRaises(errors.RemoteEntryNotFoundError, self.python_download)

    def test_the_hubs_own_words_are_shown(self) -> None:
        self.hub.headers = {"X-HF-Warning": "limits; Log in for \x1b[1mmore."}
        self.assertEqual(self.assert_generates().count("The hub says: Log in for [1mmore."), 1)
        self.clear_cache()
        self.hub.fail(403, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Accept the licence."})
        self.assert_fails(self.generate(), 2, "HTTP 403: Accept the licence.")

    def test_the_token_goes_to_the_hub_alone(self) -> None:
        self.hub.token = "made-up"
        self.assert_fails(self.generate(), 2, "set HF_TOKEN")
        self.assert_fails(self.generate(HF_TOKEN="wrong"), 2, "the token in HF_TOKEN")
        self.assert_fails(self.generate("ada/other", HF_TOKEN="made-up"), 2, "ada/other: there is no such")
        other = self.start(Hub())  # The same host, at another port
        other.files = self.hub.files
        for storage in (self.hub.storage_url, other.url):
            self.hub.storage_url = storage
            self.clear_cache()
            self.assert_generates(HF_TOKEN="made-up")
        self.clear_cache()
        self.hub.moved = {"ada/tiny": f"{other.url}/ada/tiny"}
        self.assert_generates(HF_TOKEN="made-up")
        self.assertEqual(set(other.tokens), {None})
        self.assertFalse(self.hub.storage_saw_token or other.storage_saw_token)

    def test_bad_urls(self) -> None:
        self.assert_fails(self.generate(HF_ENDPOINT=self.hub.url.removeprefix("http://")), 1, "HF_ENDPOINT")
        for target, cause in [("/ada/tiny", "too many redirects"), (self.folder.as_uri(), "must start with http")]:
            self.hub.moved = {"ada/tiny": target}
            self.assert_fails(self.generate(), 1, cause)

    def test_a_mirror_with_etags_of_its_own(self) -> None:
        del self.hub.files[f"datasets/{FINEWEB}/fineweb_train_000001.bin"]
        for etag, is_verified in [("mirror-7", False), (hashlib.sha1(shard(48000)).hexdigest(), True)]:
            self.clear_cache()
            self.hub.headers = {"X-Linked-Etag": None, "X-Linked-Size": None, "ETag": f'"{etag}"'}
            self.assertEqual("cannot be verified" not in self.fetch().stderr, is_verified)
            self.assertEqual(self.python_download(VALIDATION, FINEWEB).read_bytes(), shard(48000))
            self.assertEqual(self.hub.offsets, [0])

    def test_a_broken_download_resumes(self) -> None:
        self.hub.break_after, self.hub.fails_from = 2000, 4000
        self.assert_fails(self.fetch(), 1, "broke off after 4000 bytes")
        self.assertFalse(self.out.exists())
        scan = scan_cache_dir(self.cache)
        self.assertEqual((scan.warnings, scan.incomplete_size_on_disk), ([], 4000))
        self.hub.fails_from, self.hub.offsets = None, []
        self.assert_fetches()
        self.assertEqual(self.hub.offsets, [4000, 0, 2000, 4000])

    def test_any_part_from_before_leads_to_the_right_file(self) -> None:
        whole = shard(48000)
        for size in (len(whole), None):
            self.hub.headers = {"X-Linked-Size": size}
            for part in (whole[:9], b"wrong", whole, whole + b"more", bytes(len(whole))):
                with self.subTest(size=size, part=len(part)):
                    self.clear_cache()
                    self.write(f"{self.data_cache}/blobs/{VALIDATION_HASH}.gradus.incomplete", part)
                    self.assert_fetches()

    def test_a_server_that_cannot_resume(self) -> None:
        self.hub.break_after, self.hub.resumes = 2000, False
        self.assert_fails(self.fetch(), 1, "broke off")
        self.hub.break_after = None
        self.assert_fetches()

    def test_a_refused_download_is_not_retried(self) -> None:
        self.hub.fail(403, path_part="storage")
        self.assert_fails(self.fetch(), 1, "HTTP 403")
        self.assertEqual(sum("storage" in request for request in self.hub.requests), 1)

    def test_hashes_and_sizes_are_verified(self) -> None:
        self.hub.damages = True
        self.assert_fails(self.fetch(), 1, "does not have the hub's hash")
        self.hub.damages, self.hub.headers = False, {"X-Linked-Size": 100}
        self.assert_fails(self.fetch(), 1, "larger than the 100 bytes")
        self.hub.headers = {"X-Linked-Size": 9000}
        self.assert_fails(self.fetch(), 1, "ended early")
        self.assertFalse(self.out.exists())
        self.hub.headers = {}
        self.assert_fetches()


class Ownership(HubCase):
    def python_downloads_through_xet(self, file: str, name: str = FINEWEB) -> Path:
        """Only the transfer is a stand-in. Python's own code files the result in its store."""

        def transfer(incomplete_path: Path, displayed_filename: str, **_: Any) -> None:
            incomplete_path.write_bytes(self.hub.files[f"datasets/{FINEWEB}/{displayed_filename}"])

        self.hub.has_xet = True
        with mock.patch("huggingface_hub.file_download.xet_get", transfer):
            path = self.python_download(file, name, HF_HUB_DISABLE_XET="0")
        self.assertEqual(path.resolve().name, xet_hash(path.read_bytes()))
        return path

    def assert_kept(self, before: dict[str, str], folder: Path) -> None:
        self.assertTrue(before)
        self.assertEqual({name: content for name, content in contents(folder).items() if name in before}, before)

    def test_fineweb_has_the_chosen_shards_and_trains(self) -> None:
        self.assert_fetches(3)
        self.assert_fetches(2)
        self.assertEqual(len(self.hub.offsets), 4)
        trained = result("train_gpt", "--data", self.out, "--vocab", 50257, *TINY, "--out", self.folder / "run")
        self.assertAlmostEqual(trained["val_loss"], math.log(50257), delta=0.1)

    def test_shards_from_xet_are_used(self) -> None:
        for file in (VALIDATION, "fineweb_train_000001.bin"):
            self.python_downloads_through_xet(file)
        before = contents(self.cache)
        self.assert_fetches()
        self.assert_fetches(HF_HUB_OFFLINE="1")
        self.assertEqual(contents(self.cache), before)
        self.assertEqual(self.hub.offsets, [])

    def test_another_repositorys_xet_file_is_used(self) -> None:
        self.hub.files[f"ada/tiny/{VALIDATION}"] = shard(48000)
        self.python_downloads_through_xet(VALIDATION, "ada/tiny")
        self.assert_fetches()
        self.assertEqual(len(self.hub.offsets), 1)
        self.assertEqual(scan_cache_dir(self.cache).warnings, [])
        shutil.rmtree(self.data_cache)
        self.assert_fetches(HF_HUB_DISABLE_SHARED_BLOBS="1")
        self.assertEqual(len(self.hub.offsets), 3)

    def test_a_damaged_shard_is_left_alone(self) -> None:
        for name, download in {
            "xet": lambda: self.python_downloads_through_xet(VALIDATION),
            "http": lambda: self.python_download(VALIDATION, FINEWEB),
            "copy": lambda: self.python_download(VALIDATION, FINEWEB, HF_HUB_DISABLE_SYMLINKS="1"),
        }.items():
            with self.subTest(name):
                self.clear_cache()
                damaged = download().resolve()
                damaged.chmod(0o644)
                damaged.write_bytes(shard(7))
                before, self.hub.offsets = contents(self.cache), []
                for _ in range(2):
                    self.assertIn(f"{damaged} does not have the hub's hash", self.assert_fetches())
                self.assertEqual(len(self.hub.offsets), 2)
                self.assert_kept(before, self.cache)
                (self.out / VALIDATION).write_bytes(shard(8))  # The second copy is ours to replace.
                self.assert_fetches()
                damaged.unlink()
                self.assertNotIn("hub's hash", self.assert_fetches())
                self.assertEqual(self.python_download(VALIDATION, FINEWEB).read_bytes(), shard(48000))

    def test_a_damaged_shard_when_offline(self) -> None:
        self.assert_fetches()
        (self.out / VALIDATION).write_bytes(shard(7))
        before = contents(self.folder)
        self.assert_fails(self.fetch(HF_HUB_OFFLINE="1"), 1, "does not have the hub's hash")
        self.assertEqual(contents(self.folder), before)

    def test_a_damaged_blob_of_an_older_commit(self) -> None:
        self.python_download(VALIDATION, FINEWEB).write_bytes(shard(7))
        self.hub.commit = "d1" * 20
        self.assert_fetches()

    def test_anothers_partial_download_is_left_alone(self) -> None:
        self.write(f"{self.data_cache}/blobs/{VALIDATION_HASH}.incomplete", "theirs")
        before = contents(self.cache)
        self.assert_fetches()
        self.assert_kept(before, self.cache)

    def test_a_blob_on_a_disk_that_is_not_mounted(self) -> None:
        blob = self.python_download(VALIDATION, FINEWEB).resolve()
        blob.unlink()
        blob.symlink_to(self.folder / "disk/blob")
        self.assert_fails(self.fetch(), 2, "disk/blob, which is missing")
        self.assertEqual(blob.readlink(), self.folder / "disk/blob")

    def test_a_users_files_in_the_way(self) -> None:
        mine, path = self.write(f"mine/{VALIDATION}", "mine"), self.out / VALIDATION
        self.out.mkdir()
        for target in (None, mine, self.folder / "missing"):
            if target:
                path.symlink_to(target)
            else:
                path.write_text("mine")
            before = contents(self.folder)
            self.assert_fails(self.fetch(), 2, f"{path} is in the way")
            self.assertEqual(contents(self.folder), before)
            path.unlink()
        self.out = mine
        self.assert_fails(self.fetch(), 2, "--out must name a folder")
        self.assertEqual(self.hub.requests, [])

    def test_the_cache_itself_as_the_folder(self) -> None:
        self.out = self.python_download(VALIDATION, FINEWEB).parent
        before = contents(self.cache)
        self.assert_fails(self.fetch(), 2, "is in the way")
        self.assertEqual(contents(self.cache), before)

    def test_a_users_other_links_stay(self) -> None:
        self.publish(name="openai-community/gpt2")
        self.out.mkdir()
        for name in ("fineweb_train_000002.bin", "tokenizer.json"):
            (self.out / name).symlink_to(self.write(f"mine/{name}", "mine"))
        before, done = contents(self.out), self.fetch()
        self.assert_fails(done, 0, "000002.bin is not a link that Gradus made")
        self.assert_fails(done, 0, "tokenizer.json is not a link that Gradus made")
        self.assert_kept(before, self.out)

    def test_our_links_follow_a_moved_cache(self) -> None:
        self.publish(name="openai-community/gpt2")
        self.assert_fetches(2)
        moved = self.cache.rename(self.folder / "moved")
        self.assert_fetches(1, HF_HUB_CACHE=str(moved), HF_HUB_OFFLINE="1")
        self.assertTrue((self.out / "tokenizer.json").exists())

    def test_a_recipe_replaces_nothing(self) -> None:
        content = self.hub.files["ada/tiny/config.json"]
        call = f"gradus_download(${{URL}} corpus/input.txt {digest(content)})"
        recipe = self.write("recipe.cmake", f'include("{ROOT}/data/support/download.cmake")\n{call}\n')
        path = self.out / "corpus/input.txt"

        def cook(file: str = "config.json") -> subprocess.CompletedProcess[str]:
            url = f"{self.hub.url}/ada/tiny/resolve/main/{file}"
            command = ["cmake", f"-DURL={url}", f"-DFOLDER={self.out}", "-P", str(recipe)]
            return subprocess.run(command, capture_output=True, text=True)

        self.write(f"{self.out}/.partial", "mine")
        self.assert_fails(cook("tokenizer.json"), 1, "SHA-256")
        self.assertEqual(contents(self.out), {".partial": digest(b"mine")})
        self.assertEqual([cook().returncode, cook().returncode, len(self.hub.requests)], [0, 0, 2])
        self.assertEqual(contents(self.out), {".partial": digest(b"mine"), "corpus/input.txt": digest(content)})
        path.write_text("edited")
        self.assertEqual((cook().returncode, path.read_text()), (1, "edited"))
        path.unlink()
        path.symlink_to("missing")
        self.assertEqual((cook().returncode, path.readlink()), (1, Path("missing")))


if __name__ == "__main__":
    unittest.main()
