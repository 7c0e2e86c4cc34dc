"""A result's bundle: put together when it is first asked for, then stored and served from there."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponseRedirect
from django.http.response import HttpResponseBase

from consortium.core import blobs, downloads, storage
from consortium.results.models import Result, SigningKey
from consortium.spec.bundle import archive, manifest, signing
from consortium.spec.bundle.manifest import Manifest
from consortium.spec.records import digest_of
from consortium.suites import pending_blobs, sealing
from consortium.suites.models import SuiteVersion

FOLDER = "bundles/"


class Signed(NamedTuple):
    suite: SuiteVersion
    manifest: bytes
    signature: bytes
    key: SigningKey


def bundle_name(result: Result) -> str:
    return f"result-{result.pk}.zip"


def stored_name(signature: bytes | memoryview) -> str:
    """A result is signed again when it is published, which makes another bundle."""
    return f"{FOLDER}{digest_of(bytes(signature))}.zip"


def bundle_response(
    result: Result, request: HttpRequest, *, reader: sealing.Reader, redirect: bool
) -> HttpResponseBase:
    """With `redirect`, the caller is sent to the bucket, if there is one that it can reach."""
    its = result.disclosure
    for task in sealing.sealed_texts(result.suite):
        if Manifest.model_validate_json(bytes(its.manifest)).format < 3:
            sealing.admit(reader, task, "a bundle that gives the size of each text")
    signed = Signed(result.suite, bytes(its.manifest), bytes(its.signature), its.key)
    return respond(signed, bundle_name(result), request, redirect=redirect)


def respond(
    signed: Signed, filename: str, request: HttpRequest, *, redirect: bool
) -> HttpResponseBase:
    name = stored_name(signed.signature)
    size = storage.size(name) or _store(signed, name)
    response: HttpResponseBase
    if redirect and settings.S3_REDIRECTS and storage.on_s3():
        response = HttpResponseRedirect(storage.signed_address(name, filename))
    else:
        response = downloads.serve(
            request,
            name,
            size,
            etag=f"{name.removeprefix(FOLDER)[:32]}-{size}",
            filename=filename,
            content_type="application/zip",
        )
    response["Cache-Control"] = "private, no-cache"
    return response


def _store(signed: Signed, name: str) -> int:
    with _one_at_a_time(), TemporaryFile() as file:
        if size := storage.size(name):
            return size
        archive.write(file, _parts(signed))
        size = file.tell()
        file.seek(0)
        pending_blobs.note([name])
        storage.write(name, file)
        return size


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Among this machine's processes, so that a crowd at publication waits for one build."""
    home = os.open(settings.HOME, os.O_RDONLY)
    try:
        fcntl.flock(home, fcntl.LOCK_EX)
        yield
    finally:
        os.close(home)


def _parts(signed: Signed) -> Iterator[tuple[str, bytes]]:
    content = signed.manifest
    yield manifest.MANIFEST, content
    envelope = signing.enclose(content, signed.signature, signed.key.fingerprint)
    yield manifest.ENVELOPE, envelope.to_bytes()
    yield manifest.KEY, signed.key.pem.encode()

    protocol = signed.suite.protocol
    records = {task.digest: task.spec.to_bytes() for task in signed.suite.ordered_tasks()}
    records[protocol.digest] = protocol.spec.to_bytes()
    for path, digest in Manifest.model_validate_json(content).files().items():
        yield path, records.get(digest) or blobs.read(digest)
