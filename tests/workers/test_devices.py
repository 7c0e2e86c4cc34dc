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


@pytest.mark.parametrize(("said", "capability"), [("7.5", 7.5), ("[N/A]", None)])
def test_a_card_says_its_compute_capability(monkeypatch, said, capability):
    listing = f"GPU-aaaa, Tesla T4, 15360, {said}"
    monkeypatch.setattr(devices, "find_gpus", lambda: parse_gpus(listing, None))
    assert choose_devices([])[0].spec.capability == capability


def test_shares_of_the_processor_named_together_divide_a_runs_threads():
    [device] = choose_devices(["cpu:0,1"], memory_bytes=2**32, threads=4)
    assert (device.spec.parts, device.spec.gpus) == (2, 0)
    assert device.spec.memory_bytes == device.host_memory_bytes == 2**32
    assert device.environment["OMP_NUM_THREADS"] == "2"


def test_a_group_has_the_host_memory_of_all_its_parts():
    pair, single = choose_devices(["cpu:0,1", "cpu:2"])
    assert pair.host_memory_bytes == 2 * single.host_memory_bytes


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
        (["cpu:0,1", "cpu:1"], "cpu:1 is named twice"),
    ],
)
def test_a_wrong_device_is_refused_with_the_cause(two_gpus, names, cause):
    with pytest.raises(Refusal, match=cause):
        choose_devices(names)


DIVIDED = """\
GPU-aaaa, NVIDIA H100 80GB HBM3, [Insufficient Permissions]
GPU-bbbb, NVIDIA H100 80GB HBM3, 81559
"""
TREE = """\
GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-aaaa)
  MIG 3g.40gb     Device  0: (UUID: MIG-cccc)
  MIG 1g.10gb+me  Device  1: (UUID: MIG-dddd)
GPU 1: NVIDIA H100 80GB HBM3 (UUID: GPU-bbbb)
"""


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """A machine with a divided card and a whole one, and torch's CUDA build."""
    program = tmp_path / "nvidia-smi"
    program.write_text(f'#!/bin/sh\n[ "$1" = -L ] && printf "{TREE}" || printf "{DIVIDED}"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "version", lambda _: "2.13.0")


def test_each_mig_slice_is_a_device_with_its_own_memory(nvidia_smi, monkeypatch):
    found = [
        (d.environment["CUDA_VISIBLE_DEVICES"], d.spec.memory_bytes) for d in choose_devices([])
    ]
    assert found == [("MIG-cccc", 40e9), ("MIG-dddd", 10e9), ("GPU-bbbb", 81559 * 2**20)]
    with pytest.raises(Refusal, match="only one MIG slice"):
        choose_devices(["cuda:0,1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-cccc")
    [device] = choose_devices([])
    assert (device.spec.name, device.spec.description[-11:]) == ("cuda:0", "MIG 3g.40gb")


@pytest.mark.parametrize("visible", ["MIG-eeee", "7", "0,GPU-ffff"])
def test_a_gpu_that_is_named_but_not_there_makes_no_processor_worker(
    nvidia_smi, monkeypatch, visible
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(Refusal, match="is no GPU or MIG slice"):
        choose_devices([])
    assert choose_devices(["cpu"])[0].spec.name == "cpu"


def test_unknown_memory_is_said_and_only_shared_memory_is_the_hosts():
    with pytest.raises(Refusal, match=r"as \[Insufficient Permissions\]"):
        parse_gpus(DIVIDED, None)
    assert (
        parse_gpus("GPU-aaaa, NVIDIA GB10, [N/A]", None)[0].memory_bytes == devices._host_memory()
    )


def test_gpus_that_a_cpu_build_of_torch_leaves_unused_are_mentioned(
    nvidia_smi, monkeypatch, caplog
):
    monkeypatch.setattr(devices, "version", lambda _: "2.13.0+cpu")
    assert choose_devices([])[0].spec.name == "cpu"
    assert "built for the CPU" in caplog.text
