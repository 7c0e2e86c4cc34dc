"""Items as they are frozen, and the snapshots that hold them."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Literal, Self, TypeVar

from pydantic import model_validator

from consortium.spec.errors import Refusal
from consortium.spec.records import Record, digest_of


def plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")


def fingerprint(*texts: str) -> bytes:
    """It stands in for texts, so that a split of long items need not fit in memory."""
    return blake2b("\0".join(texts).encode(), digest_size=16).digest()


class Question(Record):
    """An item without its answer: all that a worker sees of the test split.

    With `choices` alone, each choice continues the prompt. With an `ending` too, each choice
    completes the prompt and the ending is what is scored. A `whole` prompt is itself scored.
    Otherwise the model writes.

    The test items of a sealed task carry a `salt`, so that no digest of them confirms a guess.
    """

    prompt: str
    choices: tuple[str, ...] | None = None
    ending: str | None = None
    whole: Literal[True] | None = None
    salt: str | None = None

    @property
    def written(self) -> bool:
        return self.choices is None and not self.whole

    def fingerprint(self) -> bytes:
        """Blind to case, spacing, a final full stop and the order of the choices."""
        choices = sorted(set(map(plain, self.choices or ())))
        return fingerprint(plain(self.prompt), *choices, plain(self.ending or ""))

    def candidates(self) -> list[tuple[str, str]]:
        """For each choice, the context given to the model and the continuation that is scored."""
        if self.ending is None:
            return [(self.prompt, f" {choice}") for choice in self.choices or ()]
        return [(self.prompt + choice, f" {self.ending}") for choice in self.choices or ()]


class Item(Question):
    """A question with its answer.

    A choice item has a `label`, the right choice counted from 0. A generation item has the
    accepted `answers`, and a `target` where the text to train on is not the first of them.
    """

    label: int | None = None
    answers: tuple[str, ...] | None = None
    target: str | None = None

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if self.written and not self.answers:
            raise ValueError("an item without choices needs at least one answer")
        if self.choices is not None and self.label not in range(len(self.choices)):
            raise ValueError(f"the label must name one of the {len(self.choices)} choices")
        return self

    def question(self) -> Question:
        return Question(**{name: getattr(self, name) for name in Question.model_fields})

    def example(self) -> tuple[str, str]:
        """The context and the right continuation, which together are trained on."""
        if self.label is not None:
            return self.candidates()[self.label]
        if self.whole:
            return self.prompt, ""
        assert self.answers
        return self.prompt, f" {self.target or self.answers[0]}"


Row = TypeVar("Row", bound=Record)


def write_snapshot(rows: Iterable[Record]) -> bytes:
    """Canonical JSON Lines, so that the same rows always have the same digest."""
    return b"".join(row.to_bytes() + b"\n" for row in rows)


def read_snapshot(content: bytes, kind: type[Row], digest: str) -> list[Row]:
    if (found := digest_of(content)) != digest:
        raise Refusal(f"Snapshot {digest} has been altered: its content has digest {found}.")
    return [kind.model_validate_json(line) for line in content.splitlines()]
