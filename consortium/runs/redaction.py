"""What the server keeps of a worker's words about a sealed run, any of which could quote an item.

They all go into the attempt's log, which is read only through the gate. Phases and causes, which
are shown and mailed, become words of our own.
"""

from consortium.runs.models import Attempt
from consortium.spec.queue import COMMIT_GONE, REPOSITORY_HIDDEN, TOKEN_REFUSED, Ending
from consortium.suites import sealing
from consortium.suites.models import Task

WITHHELD = "This task is sealed, so its log is shown only to those who may read its items."
PHASES = (
    *("fetching the model", "starting", "loading", "direct test", "training", "validation"),
    *("trained test", "rounding", "finished", "reporting"),
)


def phase(said: str) -> str:
    return said if said in PHASES else "working"


def ending(task: Task, said: Ending) -> Ending:
    if not task.is_sealed:
        return said
    cause = f"{Attempt.Outcome(said.reason).label}. The task is sealed, so the cause is in the log."
    for known in (REPOSITORY_HIDDEN, COMMIT_GONE):
        if said.cause.endswith(known):
            cause = f"The model {known}"
    cause = TOKEN_REFUSED if said.cause == TOKEN_REFUSED else cause
    return said.model_copy(update={"cause": cause, "log": f"{said.log}\n{said.cause}"})


def logs(reader: sealing.Reader, attempts: list[Attempt]) -> dict[int, str]:
    """By attempt. A person's read of each sealed task goes on record once."""
    readable = set()
    for task in {attempt.run.task for attempt in attempts}:
        if sealing.may_read(reader, task):
            sealing.admit(reader, task, "the logs of runs")
            readable.add(task)
    return {each.pk: each.log if each.run.task in readable else WITHHELD for each in attempts}
