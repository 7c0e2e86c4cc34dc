"""What a worker and the server say to each other about runs."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from consortium.spec.job import Job
from consortium.spec.records import Digest, Record
from consortium.spec.release import UNRECORDED_PROCEDURE, UNRECORDED_RELEASE, Procedure, Release
from consortium.spec.report import Progress

# The one Celery task that workers know. Its arguments are a run's id and a device's name.
TASK = "worker.attempt"
LOG_CHARACTERS = 64_000
# For so long after a run, a device keeps its model loaded.
WARM_SECONDS = 300
MOST_REPOSITORIES = 1000
LONGEST_DEVICE_NAME = 60
# Why a machine pauses itself until its operator does something.
DISK_FULL, DISK_UNWRITABLE = "Its disk is full.", "It cannot write to its disk."

Identifier = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
DeviceName = Annotated[
    str, Field(pattern=r"^(cpu|(cpu|cuda):\d+(,\d+)*)$", max_length=LONGEST_DEVICE_NAME)
]
Line = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Log = Annotated[str, Field(max_length=LOG_CHARACTERS)]


def queue_of(machine: str) -> str:
    return f"machine.{machine}"


def parts_of(device: str) -> list[str]:
    """The GPUs or shares of the processor that a name stands for: cuda:0,1 is cuda:0 and cuda:1."""
    kind, _, numbers = device.partition(":")
    return [f"{kind}:{int(number)}" for number in numbers.split(",")] if numbers else [kind]


class DeviceSpec(Record):
    """What does one run at a time: a share of the processor, a GPU, or a group of either.

    `memory_bytes` is that of all its parts together, and `capability` its oldest GPU's compute
    capability. One that is `on_demand` is made of other devices' parts, which wait while it works.
    `unfit` says why it takes no new runs: its self-check has failed, or has yet to pass.
    """

    name: DeviceName
    description: Line
    memory_bytes: Annotated[int, Field(gt=0, lt=2**50)]
    most_parameters: Annotated[int, Field(gt=0, lt=2**50)] | None = None
    capability: Annotated[float, Field(gt=0, lt=1000)] | None = None
    on_demand: Literal[True] | None = None
    unfit: Line | None = None

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def parts(self) -> int:
        return len(parts_of(self.name))

    @property
    def gpus(self) -> int:
        return self.parts if self.kind == "cuda" else 0


class CheckIn(Record):
    """A machine keeps its id with its checkpoints; `process` is new each time its worker starts.

    `paused` says why the machine takes no new runs. `reads` says, of each private repository that
    it was asked about and has tried, whether its Hub account can read it. One that `polls` has no
    broker. One with a time limit hands its runs back in `seconds_left`.
    """

    machine: Identifier
    process: Identifier
    devices: Annotated[tuple[DeviceSpec, ...], Field(max_length=128)]
    paused: Line | None = None
    release: Release = UNRECORDED_RELEASE
    procedure: Procedure = UNRECORDED_PROCEDURE
    reads: Annotated[dict[Line, bool], Field(max_length=MOST_REPOSITORIES)] | None = None
    polls: Literal[True] | None = None
    seconds_left: Annotated[float, Field(ge=0, le=10**9)] | None = None


class Offer(Record):
    run: str
    device: DeviceName


class Pace(Record):
    """How often to send heartbeats, and how long a silence costs a lease. A machine checks in every
    `poll_seconds` while it has a free device, and else every `check_in_seconds`.

    In reply to a check-in, `offers` are the runs that it should claim. For a trusted worker,
    `try_to_read` names the private repositories in demand.
    """

    heartbeat_seconds: PositiveFloat
    lease_seconds: PositiveFloat
    poll_seconds: PositiveFloat = 1
    check_in_seconds: PositiveFloat = 1
    offers: tuple[Offer, ...] | None = None
    try_to_read: tuple[Line, ...] | None = None

    def seconds_to_check_in(self, free_for: float | None) -> float:
        """For a machine that has had a free device for so long, or has none.

        The next offer follows a run's end within moments, so it asks often at first.
        """
        if free_for is None:
            return self.check_in_seconds
        return min(max(0.25, free_for / 4), self.poll_seconds)


class Claim(Record):
    machine: Identifier
    process: Identifier
    device: DeviceName


class Lease(Record):
    """`sealed` is said of the task. `secret` is set for a held or private model, and stands for its
    submitter: only runs with the same one may share a copy of the model.

    The server's checkpoint is at `checkpoint_step`, if it has one, and is to be never more than
    `checkpoint_seconds` old. The work of the run's first `void_attempts` must not be used.
    """

    attempt: str
    job: Job
    pace: Pace
    time_limit_seconds: PositiveFloat
    sealed: Literal[True] | None = None
    secret: Digest | None = None
    checkpoint_seconds: PositiveFloat = 600
    checkpoint_step: NonNegativeInt | None = None
    void_attempts: NonNegativeInt = 0


class Heartbeat(Record):
    """`log` is the end of the attempt's log, and is left out while that has not changed."""

    progress: Progress
    log: Log | None = None


# model: would recur on any machine. infrastructure: this machine's fault, or nobody knows whose.
# memory, time: a limit was passed. hub: the Hub is not answering. released: the worker is stopping.
Reason = Literal["model", "infrastructure", "memory", "time", "hub", "released"]
# How a worker ends the cause of a "model" stop that lies with the Hub's listing, and so can pass.
REPOSITORY_HIDDEN = "has been deleted, disabled or made private."
COMMIT_GONE = "is no longer on the Hub."
# The cause of a "hub" stop that only this worker will meet.
TOKEN_REFUSED = "The Hub refuses this worker's token. Renew its HF_TOKEN."


class Ending(Record):
    """Why an attempt ended without a report. If `spoilt`, its checkpoint may be the cause."""

    reason: Reason
    cause: Annotated[str, Field(max_length=2000)]
    log: Log = ""
    spoilt: Literal[True] | None = None
