"""The size limit of a consortium whose members have set none: what its workers can hold.

Every worker of the last week counts, whatever its state, so that one which is away or failing
refuses nothing. Until there is a worker at all, any model is taken, and waits.
"""

from bisect import bisect_left

from consortium.members import bylaws
from consortium.runs.models import HubModel
from consortium.runs.scheduler import routing
from consortium.spec.hub.model_files import Unrunnable
from consortium.suites.models import SuiteVersion


def largest_model(suite: SuiteVersion) -> int | None:
    """In parameters, at this version's precision. None while no worker is known."""
    if not (devices := list(routing.known_devices())):
        return None
    precision = suite.protocol.spec.precision

    def is_too_large(parameters: int) -> bool:
        return not any(map(routing.Requirements(parameters, precision, 0).is_held_by, devices))

    return bisect_left(range(1, bylaws.MOST_PARAMETERS), True, key=is_too_large)


def require_room(model: HubModel, suite: SuiteVersion) -> None:
    """Under a limit that the members have set, a model waits for a worker that fits instead."""
    if bylaws.current().max_parameters or (largest := largest_model(suite)) is None:
        return
    if model.parameters > largest:
        raise Unrunnable(
            f"{model} has {model.parameters:,} parameters, and the largest model that our workers "
            f"can hold has {largest:,}. Nothing was charged. Ask the operator for a larger worker."
        )
