"""Which software made a run: its release, and the version of the procedure in that release."""

from importlib.metadata import version
from typing import Annotated

from pydantic import Field

Release = Annotated[str, Field(pattern=r"^[0-9][0-9A-Za-z.+!-]*$", max_length=40)]
Procedure = Annotated[int, Field(ge=1, lt=2**31)]

# Raised whenever the same job, on the same machine and libraries, could give other outputs.
PROCEDURE = 4
# The first to hold tokens to their text, and to adapt every layer that mixes tokens.
CHECKS_SPELLING = 3
# Release 0.1.0 recorded neither its release nor its procedure.
UNRECORDED_RELEASE, UNRECORDED_PROCEDURE = "0.1.0", 1


def release() -> str:
    return version("lm-consortium")
