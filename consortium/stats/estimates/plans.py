"""A plan: which items to test, and all that is needed to make sense of the answers later."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from consortium.spec.records import Digest, Record, canonical_json, digest_of

MethodName = Literal["auto", "random", "aipw", "gp-irt", "disco"]


class Plan(Record):
    """`weights` gives the share of the test split that each of the `items` stands for.

    `control` names those of the items that are a plain random sample. `test_split` is the digest
    of all the items' names, so the pool may gain models after selection but cannot change task.
    """

    format: Literal[1] = 1
    method: MethodName
    items: tuple[str, ...]
    weights: tuple[Annotated[float, Field(ge=0, le=100)], ...]
    control: tuple[str, ...] = ()
    test_split: Digest

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.items)) != len(self.items):
            raise ValueError("an item is listed twice")
        if len(self.weights) != len(self.items):
            raise ValueError(f"there are {len(self.weights)} weights for {len(self.items)} items")
        if sum(weight > 0 for weight in self.weights) < 2:
            raise ValueError("at least two items must have a weight")
        if not set(self.control) < set(self.items):
            raise ValueError("the control must be some of the items, and not all")
        return self


def split_digest(items: Iterable[str]) -> str:
    return digest_of(canonical_json(sorted(items)))
