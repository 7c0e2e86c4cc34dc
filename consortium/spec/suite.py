"""A suite version as it is written down, and the digest that names it once it is released."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from consortium.spec.peak import Rates
from consortium.spec.records import Record, canonical_json, digest_of
from consortium.spec.task import Line, Paragraph


class SuiteDefinition(Record):
    """`protocol` and `tasks` are names of fixtures, or paths relative to the suite's file."""

    slug: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=40)]
    title: Annotated[Line, Field(max_length=100)]
    description: Paragraph
    demonstration: bool = False
    protocol: Line
    reference_model: Line
    floor: Annotated[float, Field(gt=0, lt=1)] = 0.01
    tasks: Annotated[tuple[Line, ...], Field(min_length=1)]
    peak_rates: Rates | None = None

    @model_validator(mode="after")
    def _tasks_are_distinct(self) -> Self:
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is listed twice")
        return self


def version_digest(
    slug: str,
    protocol: str,
    tasks: Sequence[str],
    reference: str,
    floor: float,
    peak_rates: Sequence[float] = (),
) -> str:
    """`protocol` and `tasks` are digests, and `reference` is `id@revision`."""
    content = {"slug": slug, "protocol": protocol, "reference": reference, "floor": floor}
    peak = {"peak_rates": list(peak_rates)} if peak_rates else {}
    return digest_of(canonical_json(content | {"tasks": list(tasks)} | peak))
