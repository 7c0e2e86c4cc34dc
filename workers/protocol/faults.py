"""The two reasons for which a job can end without a report."""

from consortium.spec.errors import Refusal
from consortium.spec.queue import Ending, Reason

GPU_SIGNS = ("CUDA", "CUBLAS", "cuDNN", "NVIDIA", "NVML")


class ModelFault(Refusal):
    """The model cannot go through the protocol, on this machine or on any other."""


def is_out_of_memory(error: BaseException) -> bool:
    # torch has an exception for a full GPU, but only a message for full main memory.
    signs = ("out of memory", "can't allocate memory", "Cannot allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def lies_with_the_machine(error: BaseException | None) -> bool:
    """A failing disk or GPU, a missing library or a call to the Hub says nothing of the model.

    Libraries wrap such errors in their own, so every cause is looked at.
    """
    if error is None:
        return False
    gpu = isinstance(error, RuntimeError) and any(sign in str(error) for sign in GPU_SIGNS)
    ours = isinstance(error, ImportError | ConnectionError) or getattr(error, "errno", None)
    return gpu or bool(ours) or is_out_of_memory(error) or lies_with_the_machine(error.__cause__)


def failure_of(error: Exception) -> Ending:
    """Only what is known to lie with the model counts against it; anything else is tried again."""
    reason: Reason = "model" if isinstance(error, ModelFault) else "infrastructure"
    if isinstance(error, Refusal):
        cause = str(error)
    elif is_out_of_memory(error):
        reason, cause = "memory", f"This machine has too little memory for the model: {error}"
    else:
        cause = f"{type(error).__name__}: {error}"
    return Ending(reason=reason, cause=cause[:2000])
