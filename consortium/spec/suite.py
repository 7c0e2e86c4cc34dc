"""A suite version as it is written down, before its tasks are frozen."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from consortium.spec.records import Record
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

    @model_validator(mode="after")
    def _tasks_are_distinct(self) -> Self:
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is listed twice")
        return self
