"""A small stand-in for the Hugging Face hub, on loopback, with faults to order."""

import hashlib
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20
LARGE = (".bin", ".safetensors")
SILENCE = 0  # As a fault's status: the server never answers.

Headers = dict[str, object]


@dataclass
class Fault:
    status: int
    headers: Headers
    times: float
    method: str
    path_part: str


def xet_hash(content: bytes) -> str:
    """Xet's real hash is also 64 hexadecimal digits that are not the SHA-256."""
    return hashlib.blake2s(content).hexdigest()


class Hub(ThreadingHTTPServer):
    """As on the real one, a large file redirects to storage under another host name."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.storage_url = self.url.replace("127.0.0.1", "localhost")
        self.files: dict[str, bytes] = {}  # By path, without /resolve/REVISION
        self.commit = COMMIT
        self.revisions = {"main"}
        self.moved: dict[str, str] = {}  # A repository's new place, as a path or a URL
        self.token = ""
        self.headers: Headers = {}  # Override those of each file. None removes one.
        self.faults: list[Fault] = []
        self.redirects_small_files = False
        self.has_error_codes = True  # A plain mirror has none.
        self.has_xet = False

        self.break_after: int | None = None  # Bytes in each answer
        self.fails_from: int | None = None  # The offset from which the storage gives errors
        self.damages = False
        self.resumes = True
        self.pauses = threading.Semaphore(0)  # Each unit stops one download halfway, until `proceed` is set.
        self.has_paused, self.proceed = threading.Event(), threading.Event()

        self.requests: list[str] = []  # As "HEAD /path"
        self.tokens: list[str | None] = []  # Of each request, but for those to the storage
        self.offsets: list[int] = []  # Of each download from the storage
        self.storage_saw_token = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(
        self, status: int, headers: Headers | None = None, times: float = 1e9, method: str = "", path_part: str = ""
    ) -> None:
        self.faults.append(Fault(status, headers or {}, times, method, path_part))

    def stop(self) -> None:
        self.proceed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients hang up on purpose."""


class Request(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, format: str, *args: object) -> None:
        """Quiet."""

    def answer(self, status: int, headers: Headers, body: bytes = b"", pauses: bool = False) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            body = body[: self.server.break_after]
            self.wfile.write(body[: len(body) // 2])
            if pauses:
                self.server.has_paused.set()
                self.server.proceed.wait()
            self.wfile.write(body[len(body) // 2 :])

    def refuse(self, status: int, code: str, headers: Headers | None = None) -> None:
        explanation = {"X-Error-Code": code} | (headers or {})
        self.answer(status, explanation if self.server.has_error_codes else {})

    def do_GET(self) -> None:
        hub = self.server
        path = urlsplit(self.path).path  # A proxy gets the whole URL.
        hub.requests.append(f"{self.command} {path}")
        for fault in hub.faults:
            if fault.times > 0 and fault.method in self.command and fault.path_part in path:
                fault.times -= 1
                if fault.status == SILENCE:
                    hub.proceed.wait()
                return self.answer(fault.status, fault.headers, b"<html>An error page</html>")
        if path.startswith("/storage/"):
            return self.serve_storage(hub.files[unquote(path).removeprefix("/storage/")])
        hub.tokens.append(self.headers["Authorization"])
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.refuse(401, "RepoNotFound")
        if path.startswith("/api/models/"):
            return self.list_folder(*unquote(path).removeprefix("/api/models/").split(f"/tree/{hub.commit}/"))
        repository, _, rest = path.removeprefix("/resolve-cache")[1:].partition("/resolve/")
        if repository in hub.moved:
            return self.answer(307, {"Location": f"{hub.moved[repository]}/resolve/{rest}"})
        revision, _, file = rest.partition("/")
        if not any(name.startswith(f"{repository}/") for name in hub.files):
            return self.refuse(404, "RepoNotFound")
        if unquote(revision) not in {*hub.revisions, hub.commit}:
            return self.refuse(404, "RevisionNotFound")
        if unquote(f"{repository}/{file}") not in hub.files:
            return self.refuse(404, "EntryNotFound", {"X-Repo-Commit": hub.commit})
        return self.serve_file(path, f"{repository}/{file}")

    do_HEAD = do_GET

    def list_folder(self, repository: str, folder: str) -> None:
        names = [name for name in self.server.files if name.startswith(f"{repository}/{folder}/")]
        if not names:
            return self.refuse(404, "EntryNotFound")
        entries = [{"type": "file", "path": name.removeprefix(f"{repository}/")} for name in names]
        return self.answer(200, {}, json.dumps(entries).encode())

    def serve_file(self, path: str, name: str) -> None:
        hub = self.server
        content = hub.files[unquote(name)]
        headers: Headers = {"X-Repo-Commit": hub.commit}
        if name.endswith(LARGE):
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
            headers["X-Linked-Size"] = len(content)
            if hub.has_xet:
                headers |= {"X-Xet-Hash": xet_hash(content), "X-Xet-Refresh-Route": f"{hub.url}/xet-token"}
            return self.answer(302, headers | {"Location": f"{hub.storage_url}/storage/{name}"} | hub.headers)
        algorithm = hashlib.sha256 if len(hub.commit) == 64 else hashlib.sha1
        git_hash = algorithm(b"blob %d\0" % len(content) + content).hexdigest()
        if hub.redirects_small_files and not path.startswith("/resolve-cache"):
            headers |= {"X-Linked-Etag": f'"{git_hash}"', "Location": f"/resolve-cache{path}"}
            return self.answer(307, headers | hub.headers, b"Temporary Redirect")
        return self.answer(200, headers | {"ETag": f'W/"{git_hash}"'} | hub.headers, content)

    def serve_storage(self, content: bytes) -> None:
        hub = self.server
        hub.storage_saw_token |= "Authorization" in self.headers
        if self.command == "HEAD":  # A signed URL is good for one method.
            return self.answer(403, {})
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        hub.offsets.append(start)
        headers: Headers = {"ETag": '"not-a-hash"', "Retry-After": 0}  # It spares the tests the usual waits.
        if hub.fails_from is not None and start >= hub.fails_from:
            return self.answer(503, headers)
        if start >= len(content):
            return self.answer(416, {"Content-Range": f"bytes */{len(content)}"})
        if hub.damages:
            content = content[:-1] + bytes([content[-1] ^ 1])
        if start > 0:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206 if start > 0 else 200, headers, content[start:], hub.pauses.acquire(blocking=False))
