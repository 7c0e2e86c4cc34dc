"""A model takes only as many of a machine's GPUs as it needs."""

import random
from collections import Counter
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db.models import F
from django.utils import timezone

from consortium.runs.execution import workers
from consortium.runs.models import Attempt, Device, Purpose, Run
from consortium.runs.scheduler import controls, dispatch, forecast, routing
from consortium.runs.scheduler.timetable import Slot
from consortium.runs.submissions import completion, planning
from consortium.spec.queue import parts_of
from tests.support.factories import (
    make_delegate,
    make_model,
    make_organisation,
    make_protocol,
    make_task,
)
from tests.support.races import at_once
from tests.support.stand_ins.simulated_workers import GIB, SimulatedWorker, sound_report
from workers import devices
from workers.daemon.groups import on_demand


class Machine(SimulatedWorker):
    """It offers what `consortium-worker start` would on so many cards of 80 GiB."""

    def __init__(self, cards, names=()):
        gpus = [devices.Gpu(f"GPU-{number}", "H100", 80 * GIB, 9.0) for number in range(cards)]
        with patch.object(devices, "find_gpus", lambda: gpus):
            named = devices.choose_devices(names)
        self.devices = [device.spec.to_json() for device in (*named, *on_demand(named))]
        super().__init__()

    def check_in(self, **changes):
        super().check_in(**{"devices": self.devices} | changes)

    def at_work(self):
        """Claim all that is on offer, and give every run in hand by its device."""
        self.check_in()
        dispatch.offer_runs()
        for device in self.worker.devices.exclude(offer=None):
            self.spec["name"] = device.name
            assert self.claim(device.offer).status_code == 200
        attempts = routing.open_attempts().filter(device__worker=self.worker)
        found = {each.device.name: each.run for each in attempts.select_related("device", "run")}
        assert max(Counter(part for name in found for part in parts_of(name)).values() or [1]) == 1
        return found

    def end(self, device, reason=None):
        attempt = routing.open_attempts().get(device__worker=self.worker, device__name=device)
        self.lease, self.run = {"attempt": attempt.pk}, attempt.run
        answer = self.give_up(reason) if reason else self.report()
        assert answer.status_code == 204, answer.content
        return self.at_work()


@pytest.fixture
def queue(db):
    """Queue a run of a new model, in the pilots' lane or in an organisation's."""
    task, protocol = make_task(test=4), make_protocol(precision="bfloat16")

    def queue(billions, organisation=None):
        model = make_model(parameters=int(billions * 10**9))
        purpose = Purpose.SUBMISSION if organisation else Purpose.PILOT
        return planning.ensure_run(model, task, protocol, 0, purpose, organisation)

    return queue


def measure(machine, queue):
    """A card takes 100 seconds for each billion parameters."""
    run = queue(1)
    machine.at_work()
    run.attempts.update(started_at=F("started_at") - timedelta(seconds=100))
    machine.lease, machine.run = {"attempt": run.attempts.get().pk}, run
    assert machine.report(sound_report(run, seconds={"all": 100})).status_code == 204


def test_eight_cards_run_eight_small_models(queue):
    for _ in range(9):
        queue(8)
    assert sorted(Machine(8).at_work()) == [f"cuda:{number}" for number in range(8)]


def test_a_large_model_takes_the_cards_that_it_needs_and_the_others_go_on(queue):
    larger, large, *small = (queue(billions) for billions in (117, 70, 8, 8, 8))
    assert Machine(8).at_work() == {
        "cuda:0,1,2,3": larger,
        "cuda:4,5": large,
        "cuda:6": small[0],
        "cuda:7": small[1],
    }


def test_a_named_group_does_one_run_at_a_time_on_as_few_cards_as_it_can(queue):
    small, large = queue(8), queue(70)
    machine = Machine(3, ["cuda:0,1,2"])
    assert machine.at_work() == {"cuda:0": small}
    assert machine.end("cuda:0") == {"cuda:0,1": large}


def test_one_large_card_goes_before_a_group_and_a_modern_one_before_a_smaller(queue):
    old, group = SimulatedWorker(gib=16, capability=7.5), Machine(2)
    large = SimulatedWorker(gib=200)
    wide, _ = queue(70), queue(1)
    assert (large.offer(), old.offer(), list(group.at_work())) == (wide, None, ["cuda:0"])


def test_a_large_model_is_not_starved_by_a_stream_of_small_ones(queue):
    machine = Machine(4)
    for _ in range(4):
        queue(8)
    machine.at_work()
    large = queue(117)
    assert len(machine.end("cuda:2")) == 3
    # Each of these has had no turn, and would go before the lane of the large one.
    for card, left in ((0, 2), (3, 1)):
        queue(8, make_organisation())
        assert len(machine.end(f"cuda:{card}")) == left
    assert machine.end("cuda:1") == {"cuda:0,1,2,3": large}


def test_small_models_are_not_starved_by_a_stream_of_large_ones(queue):
    machine, small = Machine(2), make_organisation()
    queue(8, small)
    machine.at_work()
    for _ in range(2):
        queue(70)
    machine.at_work()
    waiting = {queue(8, small), queue(8, small)}
    assert list(machine.end("cuda:0")) == ["cuda:0,1"]
    routing.open_attempts().update(started_at=F("started_at") - timedelta(seconds=100))
    assert set(machine.end("cuda:0,1").values()) == waiting


def test_a_run_leaves_its_booking_for_a_group_that_is_free_first(queue):
    machine = Machine(2)
    queue(8)
    machine.at_work()
    large, small = queue(70), queue(8)
    assert len(machine.at_work()) == 1
    assert Machine(2).at_work() == {"cuda:0,1": large}
    assert machine.at_work()["cuda:1"] == small


def test_a_booked_card_takes_only_runs_that_should_end_in_time(queue):
    machine = Machine(2)
    measure(machine, queue)
    first = queue(10)
    machine.at_work()
    large, long, short, later = (queue(billions) for billions in (70, 20, 6, 6))
    assert machine.at_work() == {"cuda:0": first, "cuda:1": short}

    found = forecast.of_every_run()
    assert found[large.pk].place < found[long.pk].place
    Attempt.objects.update(started_at=F("started_at") - timedelta(seconds=600))
    assert machine.end("cuda:1") == {"cuda:0": first}
    assert machine.end("cuda:0") == {"cuda:0,1": large}
    assert set(machine.end("cuda:0,1").values()) == {long, later}


def test_the_forecast_starts_a_large_model_when_the_last_of_its_cards_is_free(queue):
    machine = Machine(2)
    measure(machine, queue)
    queue(40)
    machine.at_work()
    Attempt.objects.filter(ended_at=None).update(started_at=timezone.now() - timedelta(seconds=400))
    machine.end("cuda:0,1")
    queue(3), queue(10)
    machine.at_work()
    large = queue(40)
    seconds = (forecast.of_every_run()[large.pk].finish - timezone.now()).total_seconds()
    assert seconds == pytest.approx(1000 + 400, rel=0.02)


def test_cards_are_let_go_when_the_run_that_booked_them_is_cancelled(queue, client):
    machine = Machine(2)
    queue(8)
    machine.at_work()
    large, small = queue(70), queue(8)
    assert len(machine.at_work()) == 1
    assert "A run waits for all of cuda:0,1." in client.get("/queue/").text
    completion.stop_runs(Run.objects.filter(pk=large.pk))
    assert machine.at_work()["cuda:1"] == small
    assert "A run waits" not in client.get("/queue/").text


def test_a_lane_is_counted_by_the_cards_that_it_holds(queue):
    large, small = make_organisation(), make_organisation()
    for _ in range(4):
        queue(70, large), queue(8, small)
    running = Machine(8).at_work().values()
    assert Counter(run.organisation for run in running) == {large: 2, small: 4}


def test_a_run_that_is_out_of_memory_moves_to_more_cards_at_no_cost(queue):
    run, machine = queue(30), Machine(4)
    machine.at_work()
    assert machine.end("cuda:0", "memory") == {"cuda:0,1": run}
    assert machine.end("cuda:0,1", "memory")["cuda:0,1,2,3"].faults == 0
    assert machine.end("cuda:0,1,2,3", "memory")["cuda:0,1,2,3"].faults == 1


def test_people_see_the_cards_and_each_shows_its_groups_run(queue, client):
    queue(70)
    Machine(4).at_work()
    shown = client.get("/api/v1/queue").json()["devices"]
    assert [(each["name"], each["work"] and each["work"]["device"]) for each in shown] == [
        ("cuda:0", "cuda:0,1"),
        ("cuda:1", "cuda:0,1"),
        ("cuda:2", None),
        ("cuda:3", None),
    ]
    assert [each["state"] for each in shown] == ["working", "working", "idle", "idle"]
    assert client.get("/queue/").text.count("The run is on cuda:0,1.") == 2


def test_a_held_models_size_does_not_show_on_its_cards(queue, client):
    machine, owner = Machine(2), make_delegate().organisation
    workers.set_trust(machine.worker, True)
    queue(8)
    machine.at_work()
    Run.objects.filter(pk=queue(70).pk).update(secret_to=owner)
    machine.at_work()
    assert "cuda:0,1" not in client.get("/api/v1/queue").text
    assert "cuda:0,1" in machine.end("cuda:0")
    assert "cuda:0,1" not in client.get("/api/v1/queue").text


@pytest.mark.slow
def test_whatever_happens_no_card_is_in_two_runs_and_every_run_ends(queue, settings):
    settings.MAX_ATTEMPTS = 100
    chance, machines = random.Random(0), [Machine(8), Machine(3)]
    lanes = [make_organisation() for _ in range(3)]
    for _ in range(40):
        machine = chance.choice(machines)
        queue(chance.choice([1, 8, 8, 30, 70, 117, 235]), chance.choice(lanes))
        running = machine.at_work()
        match chance.choice(["end", "end", "fail", "restart", "cancel", "pause"]):
            case "end" if running:
                machine.end(chance.choice(sorted(running)))
            case "fail" if running:
                machine.end(chance.choice(sorted(running)), chance.choice(["memory", "released"]))
            case "restart":
                machine.restart()
                Device.objects.update(rests_until=None)
            case "cancel":
                unfinished = list(Run.objects.filter(state__in=Run.UNFINISHED).order_by("pk"))
                completion.stop_runs(Run.objects.filter(pk=chance.choice(unfinished).pk))
            case "pause":
                controls.pause()
                controls.resume()
    while busy := [(machine, device) for machine in machines for device in machine.at_work()]:
        Machine.end(*chance.choice(busy))
    assert not Run.objects.filter(state__in=Run.UNFINISHED).exists()


def test_plans_made_at_once_never_offer_a_card_twice(transactional_db, queue, settings):
    settings.CELERY_BROKER_URL = "memory://"
    with patch.object(dispatch, "soon"):
        machine, small, large = Machine(2), queue(8), queue(70)
    # Two processes have read the queue at different moments.
    plans = [
        [Slot(run.pk, "pilot", Device.objects.get(name=name))]
        for run, name in ((large, "cuda:0,1"), (small, "cuda:1"))
    ]
    with patch.object(dispatch, "_plan", side_effect=[*plans, *[[]] * 4]):
        at_once(dispatch.offer_runs, dispatch.offer_runs)
    assert machine.worker.devices.exclude(offer=None).count() == 1
