"""The two reasons for which a job can end without a report."""

from consortium.spec.errors import Refusal
from consortium.spec.report import Failure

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


def failure_of(error: Exception) -> Failure:
    """Only what is known to lie with the model counts against it; anything else is tried again."""
    if isinstance(error, Refusal):
        ours = not isinstance(error, ModelFault)
        return Failure(fault="infrastructure" if ours else "model", cause=str(error)[:2000])
    full = is_out_of_memory(error)
    what = "This machine has too little memory for the model" if full else type(error).__name__
    return Failure(fault="infrastructure", cause=f"{what}: {error}"[:2000], out_of_memory=full)
