"""Django finds an app's models only if this package imports them."""

from consortium.runs.models.hub import HubModel, Namespace
from consortium.runs.models.runs import Attempt, Grading, Purpose, Run
from consortium.runs.models.submissions import DeferredEntry, Hold, Submission, learning_rates
from consortium.runs.models.workers import Device, QueueState, Worker

__all__ = [
    "Attempt",
    "DeferredEntry",
    "Device",
    "Grading",
    "Hold",
    "HubModel",
    "Namespace",
    "Purpose",
    "QueueState",
    "Run",
    "Submission",
    "Worker",
    "learning_rates",
]
