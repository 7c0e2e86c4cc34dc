"""What `consortium-worker check` tries on a device. None of it is part of the protocol.

A trial returns its figures, or raises. All models and items are made up on the spot.
"""

from consortium.spec.errors import Refusal


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Refusal(otherwise)
