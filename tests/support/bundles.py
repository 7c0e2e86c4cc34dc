"""Bundles as files, to be taken apart and put together again."""

import json
import os
import subprocess
import sys
import zipfile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from consortium.console.commandline import run_subcommand
from consortium.spec.bundle import archive, signing
from consortium.spec.records import canonical_json
from tests.support.environment import ROOT

# Signed by the first release; its items, outputs and adapters are made up. Never replace it: add
# one for each new format.
FORMAT_1 = ROOT / "tests/commands/bundles/format-1.zip"
# With a sealed task and a peak, and the opening that goes with it.
FORMAT_2 = ROOT / "tests/commands/bundles/format-2.zip"
OPENING = ROOT / "tests/commands/bundles/format-2-opening.zip"


def download(client, result, folder, **options):
    response = client.get(f"/api/v1/results/{result.pk}/bundle", **options)
    assert response.status_code == 200
    path = folder / f"{result.pk}.zip"
    path.write_bytes(b"".join(response.streaming_content))
    return path


def unpack(path):
    with zipfile.ZipFile(path) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def pack(parts, folder):
    with (path := folder / "changed.zip").open("wb") as file:
        archive.write(file, parts.items())
    return path


def resign(parts, change):
    """What a forger would do: change the manifest, and sign it with a key of their own."""
    manifest, key = json.loads(parts["manifest.json"]), Ed25519PrivateKey.generate()
    change(manifest)
    content, public = canonical_json(manifest), key.public_key()
    envelope = signing.enclose(content, signing.sign(content, key), signing.fingerprint(public))
    return parts | {
        "manifest.json": content,
        "envelope.json": envelope.to_bytes(),
        "key.pem": signing.to_pem(public).encode(),
    }


def verify(capsys, *arguments):
    """The exit status, and all that was printed."""
    status = run_subcommand("consortium", "consortium.commands", "verify", [*map(str, arguments)])
    return status, "".join(capsys.readouterr())


def reproduce(stack, path, *flags):
    return worker_command(stack, "reproduce", path, "--device", "cpu", *flags)


def worker_command(stack, *arguments):
    """On a stranger's machine."""
    command = [sys.executable, "-m", "workers", *arguments]
    environment = {
        "HF_ENDPOINT": stack.hub.url,
        "HF_HOME": str(stack.folder / "hf"),
        "CONSORTIUM_WORKER_HOME": str(stack.folder / "me"),
    }
    return subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True, check=False
    )
