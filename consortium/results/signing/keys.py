"""The consortium's signing keys. One signs at a time; all stay listed, so old bundles verify."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.home import write_private
from consortium.members import audit_log
from consortium.results.models import SigningKey
from consortium.spec.bundle import signing
from consortium.spec.errors import Conflict


def listed() -> QuerySet[SigningKey]:
    return SigningKey.objects.order_by("-created_at")


@global_lock()
def sign(payload: bytes) -> tuple[SigningKey, bytes]:
    """The present key, made on first use, and its signature."""
    key = SigningKey.objects.filter(retired_at=None).first() or rotate()
    return key, signing.sign(payload, private_half(key))


@global_lock()
def rotate() -> SigningKey:
    """Sign with a new key from now on, and destroy the private half of the old one."""
    private = Ed25519PrivateKey.generate()
    public = private.public_key()
    key = SigningKey(fingerprint=signing.fingerprint(public), pem=signing.to_pem(public))
    _store(private, _path(key))
    if old := SigningKey.objects.filter(retired_at=None).first():
        old.retired_at = timezone.now()
        old.save()
        spent = _path(old)
        transaction.on_commit(lambda: spent.unlink(missing_ok=True))
    key.save(force_insert=True)
    audit_log.record(None, "key.adopted", key.fingerprint)
    return key


def _path(key: SigningKey) -> Path:
    return Path(settings.SIGNING_KEYS, f"{key.fingerprint}.pem")


def _store(private: Ed25519PrivateKey, path: Path) -> None:
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_private(path, pem)


def private_half(key: SigningKey) -> Ed25519PrivateKey:
    try:
        private = serialization.load_pem_private_key(_path(key).read_bytes(), password=None)
    except (OSError, ValueError):
        private = None
    if isinstance(private, Ed25519PrivateKey) and signing.to_pem(private.public_key()) == key.pem:
        return private
    raise Conflict(
        f"The signing key {_path(key)} is missing or damaged, so nothing can be published. "
        "Restore it from a backup, or make a new one with `consortium rotate_key`."
    )
