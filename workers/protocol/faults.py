"""The two reasons for which a job can end without a report."""

import traceback

from consortium.spec.errors import Refusal
from consortium.spec.queue import Ending, Reason
from workers.protocol import group

GPU_SIGNS = ("CUDA", "CUBLAS", "cuDNN", "NVIDIA", "NVML")
# gloo has no exception of its own for a rank that is lost, but names its source file.
RANK_SIGNS = ("gloo", "Gloo", "NCCL", "DistStoreError", "DistBackendError", "DistNetworkError")


class ModelFault(Refusal):
    """The model cannot go through the protocol, on this machine or on any other."""


class CannotSplit(Refusal):
    """The ranks cannot share the model. One process may well run it, layer by layer."""


def is_out_of_memory(error: BaseException) -> bool:
    # torch has an exception for a full GPU, but only a message for full main memory.
    signs = ("out of memory", "can't allocate memory", "Cannot allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def lies_with_the_machine(error: BaseException | None) -> bool:
    """A failing disk, GPU or rank, a missing library or a call to the Hub says nothing of a model.

    Libraries wrap such errors in their own, so every cause is looked at.
    """
    if error is None:
        return False
    signs = GPU_SIGNS + RANK_SIGNS if isinstance(error, RuntimeError) else ()
    return (
        any(sign in repr(error) for sign in signs)
        or isinstance(error, ImportError | ConnectionError | group.OutOfStep)
        or bool(getattr(error, "errno", None))
        or is_out_of_memory(error)
        or lies_with_the_machine(error.__cause__)
    )


def require_recoverable(error: BaseException) -> None:
    """Call this before getting over an error in running the model. It raises it again, unless this
    process is alone or every rank has met the same.

    A rank that went another way by itself would add its numbers to the wrong sums, in silence.
    """
    if group.size() == 1:
        return
    if lies_with_the_machine(error):
        raise error
    places = [f"{each.name}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)]
    group.require_agreement(f"{type(error).__name__} in {places[-3:]}")


def failure_of(error: Exception) -> Ending:
    """Only what is known to lie with the model counts against it; anything else is tried again."""
    reason: Reason = "model" if isinstance(error, ModelFault) else "infrastructure"
    if isinstance(error, Refusal):
        cause = str(error)
    elif is_out_of_memory(error):
        reason, cause = "memory", f"This machine has too little memory for the model: {error}"
    else:
        cause = f"{type(error).__name__}: {error}"
    spoilt = None if lies_with_the_machine(error) else True
    return Ending(reason=reason, cause=cause[:2000], spoilt=spoilt)
