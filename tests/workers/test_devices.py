import pytest

from consortium.spec.errors import Refusal
from workers import devices
from workers.devices import choose_devices, parse_gpus

LISTING = """\
GPU-aaaa, NVIDIA H100 80GB HBM3, 81559
GPU-bbbb, NVIDIA H100 80GB HBM3, 81559
"""


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(devices, "find_gpus", lambda: parse_gpus(LISTING, None))


def test_by_default_each_gpu_is_a_device_that_sees_only_itself(two_gpus):
    found = {d.spec.name: d.environment["CUDA_VISIBLE_DEVICES"] for d in choose_devices([])}
    assert found == {"cuda:0": "GPU-aaaa", "cuda:1": "GPU-bbbb"}


def test_gpus_named_together_pool_their_memory(two_gpus):
    [device] = choose_devices(["cuda:0,1"])
    assert device.spec.memory_bytes == 2 * 81559 * 2**20
    assert device.spec.description == "2 × NVIDIA H100 80GB HBM3"


def test_a_processor_device_sees_no_gpu(two_gpus):
    assert choose_devices(["cpu"])[0].environment["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("1,0", ["GPU-bbbb", "GPU-aaaa"]), ("GPU-bb", ["GPU-bbbb"]), ("", []), ("-1", [])],
)
def test_gpus_hidden_from_the_worker_are_left_alone(visible, expected):
    assert [gpu.uuid for gpu in parse_gpus(LISTING, visible)] == expected


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["gpu"], "not a device"),
        (["cuda:2"], "no cuda:2"),
        (["cuda:0", "cuda:0,1"], "named twice"),
        (["cpu", "cpu"], "named twice"),
    ],
)
def test_a_wrong_device_is_refused_with_the_cause(two_gpus, names, cause):
    with pytest.raises(Refusal, match=cause):
        choose_devices(names)
