"""What a board stores, and the entries that are read from it."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field

from consortium.results.exposure import Exposure
from consortium.results.models import AuditState
from consortium.results.status import Status
from consortium.spec.records import Record
from consortium.stats.agreement import Agreement


class Basis(Record):
    """What a board's ratios are taken against. Scores go by task name."""

    format: Literal[1] = 1
    tasks: tuple[str, ...]
    reference: str
    reference_scores: dict[str, float]
    human_scores: dict[str, float] = Field(default_factory=dict)
    floor: float
    seeds: int | None = Field(None, description="Seeds a task; unknown for an imported table.")


class Figures(Record):
    """One model's own figures, which no other model can move."""

    format: Literal[1] = 1
    model: str
    revision: str | None = None
    parameters: int | None = None
    licence: str | None = None
    ratio: float
    low: float | None = Field(None, description="The lower end of the ratio's 95% interval.")
    high: float | None = None
    peak_ratio: float | None = Field(None, description="With each task at its best rate.")
    expanded_from: str | None = Field(None, description="FP8 or MXFP4, if the weights are so.")
    human_ratio: float | None = None
    human_tasks: int = Field(0, description="How many tasks `human_ratio` covers.")
    direct_ratio: float | None = Field(None, description="The ratio before training.")
    gain: float | None = Field(None, description="`ratio` over `direct_ratio`, less 1.")
    outlier: str | None = Field(None, description="The model's most outlying task.")
    without_outlier: float | None = None
    floored: tuple[str, ...] = Field((), description="Tasks whose score counts as the floor.")
    scores: dict[str, float]
    direct_scores: dict[str, float] | None = None


class Place(NamedTuple):
    """The figures of one model that move when another joins the board."""

    rank: int
    best_rank: int | None = None
    worst_rank: int | None = None
    pc1: float | None = None
    average: float | None = None


class PeakOrder(Record):
    """How far tuning the learning rate changes the order of the models that have a peak."""

    models: int
    moved: int = Field(description="How many of them have another rank among them at peak.")
    tau: float | None = Field(None, description="Kendall's tau-b between base and peak.")


class Diagnostics(Record):
    """What a board says about its tasks, in their order. None means not enough data."""

    trained: Agreement | None = None
    direct: Agreement | None = None
    spread_shares: list[float] | None = None
    peak: PeakOrder | None = None


class Ranking(Record):
    format: Literal[1] = 1
    places: dict[str, Place] = Field(default_factory=dict)
    diagnostics: Diagnostics = Diagnostics()


class Entry(Figures):
    """A line of a board. An imported line has no result, and one that is off the board no rank."""

    key: str = Field(description="Names this line in a comparison.")
    result_id: str | None = None
    organisation: str | None = Field(None, description="The slug of the one that submitted it.")
    published_at: datetime | None = None
    available: bool = Field(True, description="False once the model has left the Hub.")
    rank: int | None = Field(None, description="1 plus the number of strictly higher ratios.")
    best_rank: int | None = Field(None, description="The range of plausible ranks starts here.")
    worst_rank: int | None = None
    pc1: float | None = None
    average: float | None = None
    own_ratio: float | None = Field(None, description="Unofficial: over the tasks you picked.")
    own_rank: int | None = None
    status: Status | None = Field(None, description="Its result's, which says why it has no rank.")
    exposure: Exposure | None = None
    audit_state: AuditState | None = Field(None, description="What other workers have found.")
