"""A task as a member defines it, and as it stands once its items are frozen."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, StringConstraints, model_validator

from consortium.spec.grading import Scoring
from consortium.spec.records import Digest, Record
from consortium.spec.templates import placeholders

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
# "all" is data that nobody has divided yet.
Part = Literal["train", "validation", "test", "all"]

LETTERED_CHOICES = "lettered_choices"
# Stands for a licence or authors that nobody has given yet. Such a task cannot be proposed.
NOT_STATED = "not stated"
_HARNESS_FIELDS = {"dataset_path", "doc_to_text", "doc_to_target", "output_type", "include", "task"}


def _well_formed(template: str) -> str:
    placeholders(template)
    return template


def _unbraced(column: str) -> str:
    name = column.removeprefix("{").removesuffix("}").strip()
    if not name or "{" in name or "}" in name:
        raise ValueError("this must be the name of one column")
    return name


Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Paragraph = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Template = Annotated[str, Field(min_length=1, max_length=20_000), AfterValidator(_well_formed)]
Column = Annotated[Line, AfterValidator(_unbraced)]


class HumanScore(Record):
    score: Annotated[float, Field(gt=0, le=1)]
    source: Line


class HubSource(Record):
    """A Hub data set. `splits` maps our splits to its own, where their names are not enough."""

    dataset: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$", max_length=200)]
    config: Line | None = None
    revision: Line | None = None
    splits: dict[Part, Line] | None = None

    @model_validator(mode="after")
    def _splits_are_disjoint(self) -> Self:
        splits = self.splits or {}
        if len(set(splits.values())) < len(splits) or ("all" in splits and len(splits) > 1):
            raise ValueError("a split may serve one purpose only, and `all` must stand alone")
        return self


class TaskDefinition(Record):
    """How rows of data become items, how those are scored, and whose work they are.

    choice: each choice continues the prompt. lettered: the prompt lists the choices, and their
    letters continue it. cloze: each choice fills the prompt's blank, and what follows is scored.
    generation: the model writes its answer. text: the prompt itself is scored, whole.
    """

    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=60)]
    title: Annotated[Line, Field(max_length=120)]
    description: Paragraph
    authors: Line
    licence: Line
    human: HumanScore | None = None
    hub: HubSource | None = None
    sealed: Annotated[bool | None, AfterValidator(lambda sealed: sealed or None)] = None

    kind: Literal["choice", "lettered", "cloze", "generation", "text"]
    prompt: Template
    choices: tuple[Template, ...] | Column | None = None
    labels: tuple[Line, ...] | Column | None = None
    answer: Column | None = None
    answer_format: Literal["letter", "text", "index_from_0", "index_from_1", "list"] | None = None
    target: Template | None = None
    optional: tuple[Column, ...] | None = None
    transform: dict[Column, Literal["strip", "capitalise"]] | None = None
    cleaning: Literal["wikihow"] | None = None
    header: Annotated[tuple[Line, ...], Field(min_length=1)] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=10)] | None = None

    scoring: Scoring
    schedule: Line

    @model_validator(mode="before")
    @classmethod
    def _is_ours(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "kind" not in fields and _HARNESS_FIELDS & fields.keys():
            raise ValueError(
                "this is a task of lm-evaluation-harness. On your own machine, "
                "`consortium task import FILE --out DIR` makes a definition and data of it."
            )
        return fields

    @model_validator(mode="after")
    def _fields_fit_the_kind(self) -> Self:
        if self.sealed and self.hub:
            raise ValueError("a sealed task is uploaded, since a Hub data set is public already")
        if self.kind == "text":
            self._check_text()
        elif self.answer is None:
            raise ValueError("`answer` must name the column that holds the answer")
        elif self.kind == "generation":
            self._check_generation()
        else:
            self._check_choices()
        names = placeholders(self.prompt)
        if (LETTERED_CHOICES in names) != (self.kind == "lettered"):
            raise ValueError(
                f"the prompt of a lettered task, and of no other, holds {{{LETTERED_CHOICES}}}"
            )
        if not names:
            raise ValueError(
                "the prompt names no column; write one as {question}, in single braces"
            )
        if self.answer in names:
            raise ValueError(f"the prompt gives away the answer, {{{self.answer}}}")
        if unused := {*(self.optional or ()), *(self.transform or ())} - {*self.columns()}:
            raise ValueError(f"`optional` or `transform` names {min(unused)!r}, which is not used")
        return self

    def _check_text(self) -> None:
        if any((self.answer, self.answer_format, self.choices, self.labels, self.target)):
            raise ValueError("a text task has a `prompt`, and no answer, choices or target")
        if self.scoring != Scoring(metric="bits_per_byte"):
            raise ValueError("a text task is scored by bits_per_byte, and nothing else")

    def _check_generation(self) -> None:
        if self.choices is not None or self.labels is not None:
            raise ValueError("a generation task has no `choices` and no `labels`")
        if self.answer_format not in (None, "text", "list"):
            raise ValueError("the `answer_format` of a generation task is text or list")
        if not self.scoring.written:
            raise ValueError("the metric of a generation task is exact_match or numeric_match")
        if self.separator and self.answer_format != "list":
            raise ValueError("a `separator` between answers needs `answer_format: list`")
        if "" in self.scoring.stop:
            raise ValueError("a stop string cannot be empty")

    def _check_choices(self) -> None:
        if self.choices is None or (isinstance(self.choices, tuple) and len(self.choices) < 2):
            raise ValueError(f"a {self.kind} task needs two or more `choices`, or a column of them")
        if self.target or self.answer_format == "list":
            raise ValueError("`target` and `answer_format: list` are for generation tasks")
        if self.labels and self.answer_format:
            raise ValueError("give `labels` or `answer_format`, not both")
        if self.scoring not in (Scoring(metric="acc"), Scoring(metric="acc_norm")):
            raise ValueError(f"a {self.kind} task is scored by acc or acc_norm, and nothing else")

    @property
    def answer_column(self) -> str:
        assert self.answer, "a text task has no answers"
        return self.answer

    def columns(self) -> list[str]:
        """Every column that is read, in the order of first use."""
        names = placeholders(self.prompt)
        if isinstance(self.choices, str):
            names.append(self.choices)
        else:
            names += [name for choice in self.choices or () for name in placeholders(choice)]
        if isinstance(self.labels, str):
            names.append(self.labels)
        names += [*filter(None, [self.answer]), *placeholders(self.target or "")]
        return [name for name in dict.fromkeys(names) if name != LETTERED_CHOICES]


class Source(Record):
    """Where the rows came from. For the Hub, `revision` is the commit that was read."""

    kind: Literal["hub", "folder", "upload", "generated"]
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None


class Snapshots(Record):
    """`questions` is the test split without its answers."""

    train: Digest
    validation: Digest
    test: Digest
    questions: Digest


class Sizes(Record):
    train: NonNegativeInt
    validation: NonNegativeInt
    test: NonNegativeInt


class LeftOut(Record):
    """Training rows of a Hub data set that make no item, and where the first of them are."""

    rows: NonNegativeInt
    first: tuple[str, ...]


class FrozenTask(Record):
    """A definition with its items. `drawn_from` names the part of the data behind each split."""

    format: Literal[1] = 1
    definition: TaskDefinition
    source: Source
    snapshots: Snapshots
    sizes: Sizes
    drawn_from: dict[Split, Part] = Field(default_factory=dict)
    left_out: LeftOut | None = None
