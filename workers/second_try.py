"""What a run and a self-check both do about a failure that nothing explains."""

import os
from dataclasses import replace

from workers.devices import Device
from workers.protocol.switches import NO_GRAPHS


def without_graphs(device: Device) -> Device | None:
    """The device for a second try, or None where the first cannot have used a graph.

    A graph that fails can leave CUDA unusable in its process, so the second try needs a new one.
    """
    if device.spec.kind != "cuda" or (os.environ | device.environment).get(NO_GRAPHS):
        return None
    switch = {NO_GRAPHS: "an earlier process failed at this work"}
    return replace(device, environment=device.environment | switch)
