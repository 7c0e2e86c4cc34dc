"""The two reasons for which a job can end without a report."""

from consortium.spec.errors import Refusal
from consortium.spec.report import Failure


class ModelFault(Refusal):
    """The model cannot go through the protocol, on this machine or on any other."""


def is_out_of_memory(error: BaseException) -> bool:
    # torch has an exception for a full GPU, but only a message for full main memory.
    signs = ("out of memory", "can't allocate memory", "Cannot allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def failure_of(error: Exception) -> Failure:
    """Only what is known to lie with the model counts against it; anything else is tried again."""
    if isinstance(error, Refusal):
        cause = str(error)
    elif is_out_of_memory(error):
        cause = f"This machine has too little memory for the model. {error}"
    else:
        cause = f"{type(error).__name__}: {error}"
    fault = "model" if isinstance(error, ModelFault) else "infrastructure"
    return Failure.model_validate({"fault": fault, "cause": cause[:2000]})
