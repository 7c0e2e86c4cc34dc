"""The devices that a machine makes of its GPUs, and how they share them."""

import threading
from types import SimpleNamespace

import pytest

from consortium.spec.queue import Pace
from tests.support.servers.services import wait_until
from workers import devices
from workers.daemon import fitness
from workers.daemon.groups import on_demand
from workers.daemon.limits import Limits
from workers.daemon.machine import Machine
from workers.daemon.pool import Pool
from workers.devices import Gpu, choose_devices
from workers.errors import Stopped
from workers.warm_child import WarmChild


def cards(count, name="H100", prefix="GPU", memory=80):
    return [Gpu(f"{prefix}-{name}-{number}", name, memory * 2**30, 9.0) for number in range(count)]


@pytest.fixture
def offered(monkeypatch):
    def offered(gpus, *names, **limits):
        monkeypatch.setattr(devices, "find_gpus", lambda: gpus)
        named = choose_devices(names, **limits)
        return {device.spec.name: device for device in (*named, *on_demand(named))}

    return offered


@pytest.mark.parametrize(
    ("gpus", "names", "expected"),
    [
        (cards(1), [], []),
        (cards(6), [], ["cuda:0,1", "cuda:2,3", "cuda:4,5", "cuda:0,1,2,3"]),
        (cards(1) + cards(1, "L40") + cards(1), [], ["cuda:0,2"]),
        (cards(1) + cards(1, memory=94), [], []),
        (cards(4, prefix="MIG"), [], []),
        (cards(4), ["cuda:1", "cuda:3"], ["cuda:1,3"]),
        (cards(5), ["cuda:1,2,3,4", "cuda:0"], ["cuda:1", "cuda:1,2"]),
        (cards(1) + cards(1, "L40"), ["cuda:0,1"], []),
        ([], ["cpu:0", "cpu:1"], ["cpu:0,1"]),
        ([], ["cpu", "cpu:1"], []),
        ([], ["cpu:0,1"], []),
    ],
)
def test_only_like_parts_make_devices_on_demand(offered, gpus, names, expected):
    found = offered(gpus, *names)
    assert [name for name, device in found.items() if device.spec.on_demand] == expected


def test_a_group_has_what_its_members_have_and_keeps_their_limit(offered):
    found = offered(cards(4), memory_bytes=2**33, threads=3, most_parameters=10**11)
    group = found["cuda:2,3"]
    assert (group.spec.description, group.spec.memory_bytes) == ("2 × H100", 160 * 2**30)
    assert (group.host_memory_bytes, group.spec.most_parameters) == (2**34, 10**11)
    assert group.environment == {
        "OMP_NUM_THREADS": "3",
        "CUDA_VISIBLE_DEVICES": "GPU-H100-2,GPU-H100-3",
    }


def test_a_group_draws_no_model_that_the_disk_could_not_store(offered):
    [group] = on_demand([offered(cards(2))[name] for name in ("cuda:0", "cuda:1")], 100 * 10**9)
    assert group.spec.most_parameters == 50 * 10**9


def test_a_device_is_held_whole_or_not_at_all(offered):
    pool = Pool(list(offered(cards(4)).values()))
    with pool.holding("cuda:1"):
        with pool.holding("cuda:0,1") as pair, pool.holding("cuda:0") as single:
            assert (pair, single) == (False, True)
        with pool.holding("cuda:2,3") as other_pair:
            assert other_pair
    assert not pool.busy


def test_warm_children_leave_the_cards_that_another_device_takes(offered, monkeypatch):
    pool, closed = Pool(list(offered(cards(4)).values())), set()
    monkeypatch.setattr(WarmChild, "close", lambda child: closed.add(child.device.spec.name))
    assert pool.child_for("cuda:2,3").device.spec.name == "cuda:2,3"
    assert closed == {"cuda:2", "cuda:3", "cuda:0,1,2,3"}


def test_a_group_waits_for_a_card_that_is_about_to_be_let_go(offered):
    pool, held = Pool(list(offered(cards(2)).values())), []

    def take():
        with pool.holding("cuda:0,1", wait_seconds=30) as got:
            held.append(got)

    with pool.holding("cuda:1"):
        (waiting := threading.Thread(target=take)).start()
        waiting.join(0.05)
        assert not held
    waiting.join()
    assert held == [True]


def test_a_group_is_unfit_with_any_of_its_cards_and_is_tried_again_after_its_own_failure(
    offered, tmp_path, monkeypatch
):
    said = []
    pace = Pace(heartbeat_seconds=1, lease_seconds=8)
    server = SimpleNamespace(url="", patience=8, check_in=lambda word: said.append(word) or pace)
    cache, devices = SimpleNamespace(endpoint=None), [*offered(cards(2)).values()]
    machine = Machine(server, tmp_path, cache, devices, Limits(), has_broker=False)

    def check(device, *_, **__):
        return SimpleNamespace(failure=broken.get(device.spec.name), log="")

    def unfit():
        machine.check_in()
        return {spec.name for spec in said[-1].devices if spec.unfit}

    broken = {"cuda:1": "training"}
    monkeypatch.setattr(fitness, "check_device", check)
    wait_until(lambda: unfit() == {"cuda:1", "cuda:0,1"}, "the first checks")
    broken = {"cuda:0,1": "the sums over its ranks"}
    with monkeypatch.context() as later:
        later.setattr(fitness, "VALID_SECONDS", 0)
        wait_until(lambda: not unfit(), "the second check")

    stop = machine.fitness["cuda:0,1"].review("a model", Stopped("model", "Its loss is NaN."))
    assert (stop.reason, unfit()) == ("infrastructure", {"cuda:0,1"})
    monkeypatch.setattr(fitness, "VALID_SECONDS", 0)
    assert not unfit()
