"""A small stand-in for the Hugging Face hub, on loopback, with faults to order."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0" * 20
LARGE = (".bin", ".safetensors")


class Hub(ThreadingHTTPServer):
    """As on the real one, a large file redirects to storage under another host name."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.files: dict[str, bytes] = {}  # By path, without /resolve/REVISION
        self.commit = COMMIT
        self.token = ""
        self.break_after: int | None = None  # Bytes in each answer
        self.fails_from: int | None = None  # The offset from which the storage gives errors
        self.damages = False
        self.resumes = True
        self.offsets: list[int] = []  # Of each download from the storage
        self.requests = 0
        self.storage_saw_token = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients hang up on purpose."""


class Request(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, format: str, *args: object) -> None:
        """Quiet."""

    def answer(self, status: int, headers: dict[str, object], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.break_after])

    def do_GET(self) -> None:
        hub = self.server
        hub.requests += 1
        if self.path.startswith("/storage/"):
            return self.serve_storage(hub.files[self.path.removeprefix("/storage/")])
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, {})
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, file = rest.partition("/")
        name = f"{repository}/{file}"
        if name not in hub.files or revision not in ("main", hub.commit):
            return self.answer(404, {})
        content = hub.files[name]
        headers: dict[str, object] = {"X-Repo-Commit": hub.commit}
        if not name.endswith(LARGE):
            git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            return self.answer(200, headers | {"ETag": f'W/"{git_hash}"'}, content)
        headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        headers["X-Linked-Size"] = len(content)
        return self.answer(302, headers | {"Location": f"http://localhost:{hub.server_port}/storage/{name}"})

    do_HEAD = do_GET

    def serve_storage(self, content: bytes) -> None:
        hub = self.server
        hub.storage_saw_token |= "Authorization" in self.headers
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        if self.command == "GET":
            hub.offsets.append(start)
            if hub.fails_from is not None and start >= hub.fails_from:
                return self.answer(503, {})
        if hub.damages:
            content = content[:-1] + bytes([content[-1] ^ 1])
        headers: dict[str, object] = {"ETag": '"not-a-hash"'}
        if start > 0:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206 if start > 0 else 200, headers, content[start:])
