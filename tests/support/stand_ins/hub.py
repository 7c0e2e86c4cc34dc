"""A stand-in for the Hugging Face Hub, on loopback, that the real client talks to.

with stand_in_hub() as hub:
    repository = hub.add_model("acme/tiny", folder_or_files)
    pinned = repository.main
    repository.commit({"README.md": "moved on"})

Give a client `endpoint=hub.url`, or a process `HF_ENDPOINT=hub.url`.
"""

import hashlib
import json
import math
import re
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

import yaml
from huggingface_hub.utils import _http

LARGE = (".safetensors", ".bin", ".gguf", ".parquet", ".model")
API = re.compile(
    r"/api/(?P<kind>model|dataset)s/(?P<name>[^/]+(?:/[^/]+)??)"
    r"(?:/(?P<action>revision|tree|paths-info)/(?P<revision>[^/]+)(?:/(?P<path>.*))?)?"
)
FILE = re.compile(
    r"/(?:(?P<kind>dataset)s/)?(?P<name>[^/]+(?:/[^/]+)??)"
    r"/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<path>.+)"
)


def read_files(source):
    """A folder, or a mapping from paths to bytes, text or JSON values, as paths and bytes."""
    if isinstance(source, Path):
        paths = (path for path in sorted(source.rglob("*")) if path.is_file())
        return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}

    def encoded(value):
        if value is None or isinstance(value, bytes):
            return value
        return (value if isinstance(value, str) else json.dumps(value)).encode()

    return {path: encoded(value) for path, value in source.items()}


def fake_weights(parameters):
    """A valid safetensors file of so many float32 zeros, for tests that never load a model."""
    tensor = {"dtype": "F32", "shape": [parameters], "data_offsets": [0, 4 * parameters]}
    header = json.dumps({"weight": tensor}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4 * parameters)


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Repository:
    """Its attributes may be changed at any time. `info` overrides keys of the API's answer.

    `replies` maps an action (revision, tree or resolve) to the status and content that it gets.
    One that is `mirrored` is described under a branch's name only.
    """

    def __init__(self, name, *, private=False, gated=False, card=None, info=None, readers=()):
        self.id, self.private, self.gated = name, private, gated
        self.card, self.info, self.readers = card, info or {}, set(readers)
        self.commits, self.refs = {}, {}
        self.replies, self.mirrored = {}, False
        self._made = 0

    @property
    def main(self):
        return self.refs["main"]

    def commit(self, source, ref="main"):
        """Lay these files over main's (None deletes one) and point `ref` at the new commit."""
        files = self.commits.get(self.refs.get("main"), {}) | read_files(source)
        files = {path: content for path, content in files.items() if content is not None}
        self._made += 1
        listing = [self.id, self._made, sorted((p, blob_id(c)) for p, c in files.items())]
        self.refs[ref] = sha = blob_id(json.dumps(listing).encode())
        self.commits[sha] = files
        return sha

    def delete_commit(self, sha):
        del self.commits[sha]

    def resolve(self, revision):
        revision = self.refs.get(revision, revision)
        matches = (sha for sha in self.commits if len(revision) > 6 and sha.startswith(revision))
        return next(matches, None)

    def describe(self, sha):
        files = self.commits[sha]
        described = {
            "id": self.id,
            "author": self.id.partition("/")[0],
            "sha": sha,
            "private": self.private,
            "gated": "manual" if self.gated is True else self.gated,
            "disabled": False,
            "tags": [],
            "siblings": [{"rfilename": path} for path in files],
            "cardData": self.card or _front_matter(files.get("README.md", b"")),
            "config": _config(files),
            "safetensors": _parameters(files),
        }
        return {key: value for key, value in (described | self.info).items() if value is not None}

    def entries(self, sha, masked=False):
        """Every file and folder, as the tree route lists them. A gate masks the large ones."""
        listed = {}
        for path, content in self.commits[sha].items():
            for folder in map(str, PurePosixPath(path).parents[:-1]):
                listed[folder] = {"type": "directory", "path": folder, "oid": sha, "size": 0}
            entry = {"type": "file", "path": path, "size": len(content), "oid": blob_id(content)}
            if path.endswith(LARGE):
                oid = hashlib.sha256(content).hexdigest()
                entry["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 134}
                entry["oid"] = blob_id(oid.encode())  # As on the Hub: the id of git's pointer.
                if masked:
                    entry["lfs"]["oid"] = "*" * 64
            listed[path] = entry
        return listed


def _front_matter(readme):
    found = re.match(rb"---\n(.*?)\n---", readme, re.DOTALL)
    return yaml.safe_load(found[1]) if found else None


def _config(files):
    """The Hub's answer holds only a few keys of config.json."""
    try:
        config = dict(json.loads(files["config.json"]))
    except (KeyError, TypeError, ValueError):
        return None
    kept = ("architectures", "model_type", "auto_map", "quantization_config")
    return {key: config[key] for key in kept if key in config}


def _parameters(files):
    counts = Counter()
    for path, content in files.items():
        if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", path):
            try:
                header = json.loads(content[8 : 8 + struct.unpack("<Q", content[:8])[0]])
            except (ValueError, struct.error):
                return None
            header.pop("__metadata__", None)
            for tensor in header.values():
                counts[tensor["dtype"]] += math.prod(tensor["shape"] or [0])  # It skips scalars.
    return {"parameters": counts, "total": counts.total()} if counts else None


class Hub:
    """`requests` records (method, path, token). `tampered` maps a file's path to wrong content.

    Tokens in `expired` are refused. While `silent`, nothing is answered; while `dripping`, a byte
    of the answer now and then. Each answer takes `delay` seconds. With a `storage`, which is
    another stand-in, large files are redirected to that, as the Hub's are to a CDN.
    """

    def __init__(self, url):
        self.url = url
        self.repositories = {}
        self.requests = []
        self.tampered = {}
        self.expired = set()
        self.silent = self.dripping = False
        self.delay, self.storage = 0, None
        self._failures = []

    def add_model(self, name, source, **options):
        return self._add("model", name, source, options)

    def add_dataset(self, name, source, **options):
        return self._add("dataset", name, source, options)

    def _add(self, kind, name, source, options):
        self.repositories[kind, name.lower()] = repository = Repository(name, **options)
        repository.commit(source)
        return repository

    def rename(self, old, new, kind="model"):
        """The old name goes on redirecting to the new."""
        self.repositories[kind, new.lower()] = repository = self.repositories[kind, old.lower()]
        repository.id = new

    def delete(self, name, kind="model"):
        del self.repositories[kind, name.lower()]

    def fail(self, status, times=10_000):
        """Answer the next requests with this status, until `recover`."""
        self._failures = [status] * times

    def recover(self):
        self._failures = []
        self.silent = self.dripping = False

    def answer(self, method, target, token, body):
        """The status, headers and content for one request."""
        address = urlsplit(target)
        self.requests.append((method, address.path, token))
        if self._failures:
            return _error(self._failures.pop(), None, {"Retry-After": "0"})
        if token in self.expired:
            return _error(401, None, {"X-Error-Message": 'User Access Token "ours" is expired'})
        route = API.fullmatch(address.path) or FILE.fullmatch(address.path)
        if not route:
            return _error(404, None)
        repository = self.repositories.get((route["kind"] or "model", route["name"].lower()))
        if repository is None or (repository.private and token not in repository.readers):
            return _error(404 if token else 401, "RepoNotFound")
        if route["name"] != repository.id:
            moved = target[: route.start("name")] + repository.id + target[route.end("name") :]
            return 307, {"Location": moved}, b""
        sha = repository.resolve(unquote(route["revision"] or "main"))
        if sha is None:
            return _error(404, "RevisionNotFound")
        if repository.mirrored and route["action"] == "revision" and route["revision"] == sha:
            return _error(404, None)
        path = unquote(route["path"] or "")
        if reply := repository.replies.get(route["action"] or "revision"):
            return reply[0], {}, reply[1]
        masked = repository.gated and token not in repository.readers
        match route["action"]:
            case "resolve":
                return self._file(repository, sha, path, token)
            case "tree":
                recursive = "recursive=true" in address.query.lower()
                return _tree(repository.entries(sha, masked), path, recursive)
            case "paths-info":
                entries, paths = repository.entries(sha), parse_qs(body.decode()).get("paths", [])
                return _json([entries[path] for path in paths if path in entries])
            case _:
                return _json(repository.describe(sha))

    def _file(self, repository, sha, path, token):
        if repository.gated and token not in repository.readers and path != "README.md":
            return _error(403 if token else 401, "GatedRepo")
        if path not in repository.commits[sha]:
            return _error(404, "EntryNotFound", {"X-Repo-Commit": sha})
        entry = repository.entries(sha)[path]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{entry.get("lfs", entry)["oid"]}"'}
        if self.storage and "lfs" in entry:
            link = {"Location": f"{self.storage.url}/blobs/{entry['lfs']['oid']}"}
            return 302, headers | link | {"X-Linked-Size": entry["size"]}, b""
        return 200, headers, self.tampered.get(path, repository.commits[sha][path])


def _tree(entries, folder, recursive):
    prefix = f"{folder}/" if folder else ""
    inside = {p.removeprefix(prefix): e for p, e in entries.items() if p.startswith(prefix)}
    if folder and not inside:
        return _error(404, "EntryNotFound")
    return _json([entry for path, entry in inside.items() if recursive or "/" not in path])


def _json(value):
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()


def _error(status, code, headers=None):
    headers = (headers or {}) | ({"X-Error-Code": code} if code else {})
    return status, headers, json.dumps({"error": code or "Try again"}).encode()


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.hub.answer(self.command, self.path, token, body)
        time.sleep(self.server.hub.delay)
        while self.server.hub.silent:
            time.sleep(0.05)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if span and status == 200:
            first, size = int(span[1]), len(content)
            status, content = 206, content[first : int(span[2] or size) + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(content) - 1}/{size}"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            with suppress(ConnectionError):
                while self.server.hub.dripping and content:
                    self.wfile.write(content[:1])
                    content = content[1:]
                    time.sleep(0.1)
                self.wfile.write(content)

    do_GET = do_HEAD = do_POST = respond

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_hub():
    # The client takes a 401 for a missing repository, but only where the address is https.
    addresses = re.compile(_http.REPO_API_REGEX.pattern.replace("https:", "https?:"), re.VERBOSE)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server,
        mock.patch.object(_http, "REPO_API_REGEX", addresses),
    ):
        server.hub = Hub(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.hub
        finally:
            server.hub.recover()
            server.shutdown()
