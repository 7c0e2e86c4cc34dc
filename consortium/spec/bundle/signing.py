"""Ed25519 signatures in a DSSE envelope (https://github.com/secure-systems-lab/dsse)."""

from base64 import b64decode, b64encode
from typing import Annotated

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key
from pydantic import AfterValidator, Field

from consortium.spec.errors import Refusal
from consortium.spec.records import Record, digest_of

PAYLOAD_TYPE = "application/vnd.lm-consortium.manifest+json"


def _encoded(content: bytes) -> str:
    return b64encode(content).decode()


def _canonical(text: str) -> str:
    """Base64 has spare bits, in which a changed character would otherwise go unnoticed."""
    if _encoded(b64decode(text, validate=True)) != text:
        raise ValueError("this is not canonical base64")
    return text


Base64 = Annotated[str, AfterValidator(_canonical)]


class Signature(Record):
    keyid: str
    sig: Base64


class Envelope(Record):
    payloadType: str
    payload: Base64
    signatures: Annotated[tuple[Signature, ...], Field(min_length=1, max_length=1)]

    def content(self) -> bytes:
        return b64decode(self.payload)

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        (signature,) = self.signatures
        try:
            key.verify(b64decode(signature.sig), _message(self.content()))
        except InvalidSignature:
            return False
        return self.payloadType == PAYLOAD_TYPE and signature.keyid == fingerprint(key)


def _message(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding, which binds the payload to its type."""
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def sign(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    return key.sign(_message(payload))


def enclose(payload: bytes, signature: bytes, key_fingerprint: str) -> Envelope:
    return Envelope(
        payloadType=PAYLOAD_TYPE,
        payload=_encoded(payload),
        signatures=(Signature(keyid=key_fingerprint, sig=_encoded(signature)),),
    )


def fingerprint(key: Ed25519PublicKey) -> str:
    """The SHA-256 of the key's 32 bytes."""
    return digest_of(key.public_bytes_raw())


def to_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def from_pem(pem: bytes, name: str) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Refusal(f"{name} is not an Ed25519 public key in PEM form.")
    return key
